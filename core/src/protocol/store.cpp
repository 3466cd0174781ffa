#include "protocol/store.hpp"

#include "protocol/channel.hpp"

namespace heddle::detail {
namespace {

// Larger messages are rare enough to come straight from the heap.
constexpr std::size_t largest_pooled_message = std::size_t{256} * 1024;
constexpr std::size_t record_alignment = alignof(void*);

}  // namespace

MessageStore::MessageStore(Count& leftovers)
    : leftovers_(leftovers),
      pool_({.max_blocks_per_chunk = 64, .largest_required_pool_block = largest_pooled_message}) {}

void* MessageStore::allocate(std::size_t size) noexcept {
  const std::size_t kind = (size - 1) / grain;
  if (kind >= spares_.size()) return take_from_pool(size);
  Spare*& first = spares_[kind];
  return first ? std::exchange(first, first->next) : take_from_pool((kind + 1) * grain);
}

void* MessageStore::take_from_pool(std::size_t size) noexcept try {
  return pool_.allocate(size, record_alignment);
} catch (const std::bad_alloc&) {
  return nullptr;
}

void MessageStore::deallocate(void* record, std::size_t size) noexcept {
  const std::size_t kind = (size - 1) / grain;
  if (kind >= spares_.size()) return pool_.deallocate(record, size, record_alignment);
  spares_[kind] = ::new (record) Spare{spares_[kind]};
}

void* MessageStore::keep(Channel& channel, std::size_t record_size, Bytes body) noexcept {
  const std::size_t cost = wire::cost_of(body.size());
  if (!channel.credits().keep(cost)) {
    channel.reject("it sent more than its budget");
    return nullptr;
  }
  auto* record = static_cast<std::byte*>(allocate(record_size + body.size()));
  if (!record) [[unlikely]] {
    channel.fail(Status(Code::out_of_resources));
    return nullptr;
  }
  wire::copy(record + record_size, body);
  channel.meter().unexpected_bytes.add(cost);
  ++count_;
  return record;
}

void MessageStore::release(Channel* channel, void* record, std::size_t record_size, std::size_t body_size,
                           std::size_t withheld) noexcept {
  const std::size_t cost = wire::cost_of(body_size);
  deallocate(record, record_size + body_size);
  --count_;
  (channel ? channel->meter().unexpected_bytes : leftovers_).subtract(cost);
  if (channel) channel->credits().let_go(cost - withheld);
}

void MessageStore::inherit(Channel& channel) noexcept {
  Count& kept = channel.meter().unexpected_bytes;
  const std::uint64_t bytes = kept.get();
  kept.subtract(bytes);
  leftovers_.add(bytes);
}

void MessageStore::trim() noexcept {
  if (count_ != 0) return;
  spares_ = {};
  pool_.release();
}

}  // namespace heddle::detail
