// A post writes the WQE, then the doorbell record, then to one half of the register either the WQE's first 8 bytes or
// all of it in whole blocks (BlueFlame). The next post on that register takes the other half.
#include "preload/registers.hpp"

#include <endian.h>
#include <infiniband/mlx5dv.h>

#include <algorithm>
#include <cstring>

#include "preload/slots.hpp"

namespace softnic {

/// The stores of one post. A register is used by one thread at a time, so this needs no lock; a program that breaks
/// that rule mixes two bursts, and is reported.
struct Burst {
  uint32_t qp_number;
  uint64_t qp_serial;  ///< 0: the register is unused, or its last doorbell was refused.
  size_t half;
  uint16_t index;
  size_t wqe_size;
  size_t written;
};

struct Page {
  std::atomic<const Node*> node;
  std::atomic<uintptr_t> address;
  uint64_t file_offset;
  std::array<Burst, registers_per_page> bursts;
};

namespace {

using Bytes = std::span<const std::byte>;

constexpr size_t uar_size = 4096;
constexpr size_t doorbell_size = 8;

constinit Slots<Page, 16384> pages;

size_t whole_blocks(size_t size) { return (size + block_size - 1) / block_size * block_size; }

uint64_t doorbell_in(Bytes bytes) {
  uint64_t value = 0;
  std::memcpy(&value, bytes.data(), sizeof value);
  return be64toh(value);
}

uint32_t read_record(uint64_t address) { return be32toh(*reinterpret_cast<const volatile uint32_t*>(address)); }

const Directory::SendQueue* find_queue(const Node& node, uint32_t qp_number) {
  const uint32_t handle = qp_number - first_qp_number;
  const auto& queues = node.directory().send_queues;
  return handle < queues.size() && queues[handle].serial != 0 ? &queues[handle] : nullptr;
}

void check_finished(const Node& node, const Burst& burst) {
  if (burst.qp_serial == 0 || burst.written <= doorbell_size || burst.written >= whole_blocks(burst.wqe_size)) return;
  node.violation("QP %#x WQE %u: the BlueFlame copy stopped after %zu bytes, short of whole 64-byte blocks (%zu)",
                 burst.qp_number, burst.index, burst.written, whole_blocks(burst.wqe_size));
}

void check_alternation(const Node& node, const Burst& previous, const Burst& burst) {
  // Whoever gets a register after its QPs have gone cannot know which half they used last.
  const auto* queue = find_queue(node, previous.qp_number);
  if (!queue || queue->serial != previous.qp_serial || previous.half != burst.half) return;
  node.violation("QP %#x WQE %u: the same half of the doorbell register was used twice running", burst.qp_number,
                 burst.index);
}

bool matches_queue(const Directory::SendQueue& queue, const Burst& burst, Bytes bytes) {
  const auto* ring = reinterpret_cast<const std::byte*>(queue.ring);
  const size_t ring_size = queue.blocks * block_size;
  // What follows the WQE in its last block means nothing.
  const size_t end = std::min(burst.written + bytes.size(), std::max(burst.wqe_size, doorbell_size));
  for (size_t at = burst.written; at < end; ++at) {
    if (bytes[at - burst.written] != ring[(burst.index * block_size + at) & (ring_size - 1)]) return false;
  }
  return true;
}

void continue_burst(const Node& node, Burst& burst, size_t half, size_t offset, Bytes bytes) {
  const auto* queue = find_queue(node, burst.qp_number);
  const size_t end = offset + bytes.size();
  const char* fault = nullptr;
  if (!queue || half != burst.half || offset != burst.written) {
    fault = "the stores to the doorbell register are out of order";
  } else if (end > doorbell_size && burst.wqe_size > register_half_size) {
    fault = "the WQE is too large for BlueFlame";
  } else if (end > std::max(whole_blocks(burst.wqe_size), doorbell_size)) {
    fault = "the BlueFlame copy is longer than the WQE";
  } else if (!matches_queue(*queue, burst, bytes)) {
    fault = end > doorbell_size ? "the BlueFlame copy differs from the WQE in the queue"
                                : "the doorbell differs from the WQE in the queue";
  }
  burst.written = end;
  if (!fault) return;
  node.violation("QP %#x WQE %u: %s (%zu bytes at offset %zu)", burst.qp_number, burst.index, fault, bytes.size(),
                 offset);
  burst.qp_serial = 0;
}

void begin_burst(const Node& node, Burst& burst, uint64_t register_offset, size_t half, Bytes bytes) {
  const uint64_t doorbell = doorbell_in(bytes);
  const Burst previous = burst;
  burst = {.qp_number = static_cast<uint32_t>(doorbell) >> 8,
           .half = half,
           .index = static_cast<uint16_t>(doorbell >> 40),
           .wqe_size = (doorbell & 0x3f) * segment_size,
           .written = bytes.size()};
  check_finished(node, previous);
  const auto* queue = find_queue(node, burst.qp_number);
  if (!queue || queue->blocks == 0) {
    return node.violation("a doorbell names QP %#x, but this context has no such send queue", burst.qp_number);
  }
  if (queue->register_offset != register_offset) {
    return node.violation("QP %#x was rung on a register that is not its own", burst.qp_number);
  }
  check_alternation(node, previous, burst);

  const auto record = static_cast<uint16_t>(read_record(queue->record));
  const auto end = static_cast<uint16_t>(burst.index + std::max<size_t>(1, whole_blocks(burst.wqe_size) / block_size));
  if (record != end) {
    node.violation("QP %#x WQE %u: the doorbell record is %u, not %u; write it first, and ring for the last WQE",
                   burst.qp_number, burst.index, record, end);
  }
  burst.qp_serial = queue->serial;
  burst.written = 0;
  continue_burst(node, burst, half, 0, bytes);
  node.ring(MessageKind::send_doorbell, burst.qp_number, record);
}

// Such a register has no halves and no state, so any number of threads may ring it at once.
void ring_uncombined(const Node& node, const Page& page, size_t offset, Bytes bytes) {
  if (offset != first_register_offset || bytes.size() != doorbell_size) {
    return node.violation("a store of %zu bytes at offset %#zx is no doorbell without write-combining", bytes.size(),
                          offset);
  }
  Burst alone{};
  begin_burst(node, alone, page.file_offset + offset, 0, bytes);
}

// The arm word, then the CQ's number.
void arm(const Node& node, Bytes bytes) {
  const uint64_t doorbell = doorbell_in(bytes);
  const auto word = static_cast<uint32_t>(doorbell >> 32);
  const auto number = static_cast<uint32_t>(doorbell);
  const auto& records = node.directory().arm_records;
  const uint64_t record = number - first_cq_number < records.size() ? records[number - first_cq_number] : 0;
  if (record == 0) return node.violation("an arm doorbell names CQ %u, but this context has no such CQ", number);
  if (read_record(record) != word) {
    node.violation("CQ %u: the arm doorbell has %#x, but its doorbell record has %#x; write the record first", number,
                   word, read_record(record));
  }
  node.ring(MessageKind::arm_doorbell, number, word);
}

void forget(Page& page) {
  page.address = 0;
  page.node = nullptr;
}

}  // namespace

bool add_page(const Node& node, uintptr_t address, uint64_t file_offset) {
  // A device that is being closed has unmapped its pages before we hear of it.
  for (Page& page : pages.used()) {
    uintptr_t expected = address;
    page.address.compare_exchange_strong(expected, 0);
  }
  Page* page = pages.claim([&](Page& candidate) {
    const Node* expected = nullptr;
    return candidate.node.compare_exchange_strong(expected, &node);
  });
  if (!page) return false;
  page->file_offset = file_offset;
  page->bursts = {};
  page->address = address;
  return true;
}

void forget_pages(const Node& node) {
  for (Page& page : pages.used()) {
    if (page.node != &node) continue;
    for (const Burst& burst : page.bursts) check_finished(node, burst);
    forget(page);
  }
}

void forget_all_pages() { std::ranges::for_each(pages.used(), forget); }

Page* find_page(uintptr_t address) {
  const uintptr_t start = address - address % uar_size;
  if (start == 0) return nullptr;
  for (Page& page : pages.used()) {
    if (page.address == start) return &page;
  }
  return nullptr;
}

void store_to_page(Page& page, uintptr_t address, Bytes bytes) {
  const Node& node = *page.node;
  const size_t offset = address % uar_size;
  if (offset == MLX5_CQ_DOORBELL && bytes.size() == doorbell_size) return arm(node, bytes);
  if (!node.directory().write_combining) return ring_uncombined(node, page, offset, bytes);

  const size_t slot = (offset - first_register_offset) / register_size;
  if (slot >= registers_per_page || bytes.size() < doorbell_size || offset % doorbell_size != 0) {
    return node.violation("a store of %zu bytes at offset %#zx of a UAR page is no doorbell", bytes.size(), offset);
  }
  Burst& burst = page.bursts[slot];
  const size_t half = offset / register_half_size % 2;
  if (offset % register_half_size == 0) {
    begin_burst(node, burst, page.file_offset + first_register_offset + slot * register_size, half, bytes);
  } else if (burst.qp_serial != 0 || burst.written == 0) {  // The rest of a burst that has been reported is ignored.
    continue_burst(node, burst, half, offset % register_half_size, bytes);
  }
}

void report_unknown_access(const Page& page, const uint8_t* code) {
  page.node.load()->violation(
      "a UAR page was read, or written other than by a plain store (instruction %02x %02x at %p)", code[0], code[1],
      static_cast<const void*>(code));
}

}  // namespace softnic
