// Starts libfabric, which takes some settings only from the environment, once for the whole process.
//
// Call these within a GuestScope.
#pragma once

#include <cstdint>
#include <string_view>

namespace heddle::ofi {

// The version of libfabric's interface to ask for.
uint32_t api_version() noexcept;

// Does nothing after the first time.
void start_libfabric();

// Whether this variant may complete a send whose bytes still wait in this process for another poll. It does if the user
// asked for that, or something else started libfabric.
bool buffers_sends(std::string_view variant) noexcept;

// verbs opens every card to list it, and keeps them open. Its connections then hang in a forked child.
void note_cards_opened() noexcept;
bool parent_opened_cards() noexcept;

}  // namespace heddle::ofi
