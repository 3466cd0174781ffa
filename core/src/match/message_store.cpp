#include "match/message_store.hpp"

#include "base/failure.hpp"

namespace heddle::detail {
namespace {

// Memory goes back once a whole period has not needed it.
constexpr std::chrono::milliseconds trim_period(500);

}  // namespace

void* MessageStore::fail_to_keep(Link& link, void* record, std::size_t size) noexcept {
  if (record) {
    deallocate(record);
    link.reject("it sent more than its budget");
    return nullptr;
  }
  const Status cause =
      failure(Code::out_of_resources,
              "there is no memory to keep a message of {} bytes from {}, so that connection has ended. "
              "Raise the process's memory limit, or lower protocol.unexpected_budget",
              size, link.info.peer_address);
  // A receive from anyone would hear of it in no other way.
  log_.write(LogLevel::error, "{}", cause.message());
  link.fail(cause);
  return nullptr;
}

void* MessageStore::allocate_pinned(std::size_t size) noexcept {
  void* record = heap_.allocate(size, active);
  if (record) pin(record);
  return record;
}

void MessageStore::free(void* record) noexcept {
  heap_.deallocate(record);
  if (!may_oversleep_ || !heap_.has_spare()) return;
  may_oversleep_ = false;
  activity_.request_turn();
}

void MessageStore::inherit(Link& link) noexcept {
  const std::uint64_t bytes = link.meter.unexpected_bytes.get();
  link.meter.unexpected_bytes.subtract(bytes);
  leftovers_.unexpected_bytes.add(bytes);
}

bool MessageStore::tidy() noexcept {
  if (!heap_.has_spare()) return false;
  const Clock::time_point now = Clock::now();
  if (now < next_trim_) return false;
  if (heap_.trim()) next_trim_ = now + trim_period;
  return !heap_.has_spare();
}

Clock::time_point MessageStore::next_tidy() noexcept {
  may_oversleep_ = !heap_.has_spare();
  return may_oversleep_ ? Clock::time_point::max() : next_trim_;
}

}  // namespace heddle::detail
