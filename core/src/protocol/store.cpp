#include "protocol/store.hpp"

#include "protocol/channel.hpp"

namespace heddle::detail {
namespace {

// Memory goes back once a whole period has not needed it.
constexpr std::chrono::milliseconds trim_period(500);

}  // namespace

void* MessageStore::keep(Channel& channel, Type type, std::size_t record_size, Bytes body) noexcept {
  const std::size_t cost = wire::cost_of(body.size());
  if (!channel.credits().keep(cost)) {
    channel.reject("it sent more than its budget");
    return nullptr;
  }
  auto* record = static_cast<std::byte*>(heap_.allocate(record_size + body.size(), type));
  if (!record) [[unlikely]] {
    fail_for_memory(channel, body.size());
    return nullptr;
  }
  wire::copy(record + record_size, body);
  channel.meter().unexpected_bytes.add(cost);
  return record;
}

void MessageStore::fail_for_memory(Channel& channel, std::size_t size) noexcept {
  const Status cause =
      failure(Code::out_of_resources,
              "there is no memory to keep a message of {} bytes from {}, so that connection has ended. "
              "Raise the process's memory limit, or lower protocol.unexpected_budget",
              size, channel.info().peer_address);
  // A receive from anyone would hear of it in no other way.
  engine_.log().write(LogLevel::error, "{}", cause.message());
  channel.fail(cause);
}

void MessageStore::release(Channel* channel, void* record, std::size_t body_size, std::size_t withheld) noexcept {
  const std::size_t cost = wire::cost_of(body_size);
  (channel ? channel->meter() : engine_.meters().own).unexpected_bytes.subtract(cost);
  if (channel) channel->credits().let_go(cost - withheld);
  if (!heap_.try_cache(record)) [[unlikely]]
    deallocate(record);
}

void MessageStore::deallocate(void* record) noexcept {
  heap_.deallocate(record);
  if (!may_oversleep_ || !heap_.has_spare()) return;
  may_oversleep_ = false;
  engine_.disturb();
}

void MessageStore::inherit(Channel& channel) noexcept {
  Count& kept = channel.meter().unexpected_bytes;
  const std::uint64_t bytes = kept.get();
  kept.subtract(bytes);
  engine_.meters().own.unexpected_bytes.add(bytes);
}

void MessageStore::move(RecordHeap::Type type, void* from, void* to) noexcept {
  type == tagged ? engine_.matcher().move_message(from, to) : Handlers::move_message(from, to);
}

void MessageStore::tidy() noexcept {
  if (!heap_.has_spare()) return;
  const Clock::time_point now = Clock::now();
  if (now < next_trim_) return;
  if (heap_.trim()) next_trim_ = now + trim_period;
  // Only now, since tables that are about to fill again would shrink in vain.
  if (!heap_.has_spare()) engine_.matcher().shrink_tables();
}

Clock::time_point MessageStore::next_tidy() noexcept {
  may_oversleep_ = !heap_.has_spare();
  return may_oversleep_ ? Clock::time_point::max() : next_trim_;
}

}  // namespace heddle::detail
