// Trapped UAR pages, and the rules for the stores to them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "preload/node.hpp"

namespace softnic {

struct Page;

/// Takes charge of an inaccessible page that stands for `file_offset` of the node. False if there are too many.
bool add_page(const Node& node, uintptr_t address, uint64_t file_offset);
void forget_pages(const Node& node);
void forget_all_pages();

/// The page that holds an address, or null.
Page* find_page(uintptr_t address);

/// Checks a store, and passes on the doorbell that it rings.
void store_to_page(Page& page, uintptr_t address, std::span<const std::byte> bytes);

/// The page was touched by an instruction that is no store known to us.
void report_unknown_access(const Page& page, const uint8_t* code);

}  // namespace softnic
