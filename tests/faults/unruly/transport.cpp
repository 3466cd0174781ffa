#include "transport.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <optional>

#include "connection.hpp"

namespace heddle::unruly {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t least_transfer = 4099;

std::atomic<std::uint64_t> transports_so_far = 0;

}  // namespace

heddle_provider copy_of(const heddle_provider& table) {
  heddle_provider copy{};
  std::memcpy(&copy, &table, std::min(table.size, sizeof copy));
  return copy;
}

Transport::Transport(const heddle_provider& real) : dice(options.seed, transports_so_far++), inner(real) {}

bool Transport::fails(std::uint64_t odds, const char* call, heddle_cause cause, heddle_error& error) {
  if (!dice.one_in(odds)) return false;
  error.cause = cause;
  std::snprintf(error.message, sizeof error.message, "%s failed on purpose, with seed %s", call,
                std::to_string(options.seed).c_str());
  return true;
}

heddle_result Transport::open(const heddle_open_params& params, const heddle_provider& all_calls,
                              heddle_capabilities& result, heddle_error& error) {
  require(params.host && params.variant && params.device && params.local, "open lacks a parameter");
  require(result.size == sizeof result && result.flags == 0 && !result.table,
          "open got capabilities that are not blank");
  if (fails(options.fail_open, "open", HEDDLE_CAUSE_OTHER, error)) return HEDDLE_FAILED;
  claimed.size = sizeof claimed;
  if (inner.open(&params, &handle_, &claimed, &error) != HEDDLE_OK) return HEDDLE_FAILED;
  if (claimed.table) inner = copy_of(*claimed.table);
  inner_flags_ = claimed.flags;
  cut_down(all_calls);
  if (inner_can(HEDDLE_CAP_ONE_SIDED) &&
      inner.register_memory(handle_, &anchor, 1, HEDDLE_ACCESS_LOCAL_WRITE | HEDDLE_ACCESS_REMOTE_READ,
                            &anchor_registration, &error) != HEDDLE_OK) {
    inner.close(handle_);
    return HEDDLE_FAILED;
  }
  if (table_.wait_descriptor) alarm_.emplace(inner.wait_descriptor(handle_));
  result = claimed;
  return HEDDLE_OK;
}

/// A call that is taken away is null, so a core that makes it anyway crashes.
void Transport::cut_down(const heddle_provider& all_calls) {
  claimed.flags &= ~(options.removed | HEDDLE_CAP_WINDOWS);
  if (options.register_local) claimed.flags |= HEDDLE_CAP_REGISTER_LOCAL;
  if (options.removes(inject_call)) claimed.max_inject = 0;
  if (options.removes(inject_write_call)) claimed.max_inject_write = 0;
  if (options.removes(shared_registrations)) claimed.registration_domain = 0;
  // The inner provider's own transports do not accept our registrations.
  if (claimed.registration_domain != 0) claimed.registration_domain = ~claimed.registration_domain;
  if (options.least_limits) {
    claimed.max_message = HEDDLE_MIN_MESSAGE;
    claimed.receive_slots = HEDDLE_MIN_SLOTS;
    claimed.max_inject = std::min<std::uint32_t>(claimed.max_inject, sizeof(heddle_header));
    claimed.max_transfer = std::min(claimed.max_transfer, least_transfer);
  }

  table_ = all_calls;
  claimed.table = &table_;
  const auto keep_if = [](bool is_kept, auto&... calls) { ((calls = is_kept ? calls : nullptr), ...); };
  keep_if(claims(HEDDLE_CAP_ONE_SIDED), table_.write, table_.read);
  keep_if(claims(HEDDLE_CAP_ONE_SIDED | HEDDLE_CAP_REGISTER_LOCAL), table_.register_memory, table_.deregister);
  keep_if(claims(HEDDLE_CAP_ATOMICS), table_.atomic);
  keep_if(claimed.max_inject != 0, table_.inject);
  keep_if(claimed.max_inject != 0 && inner.inject_pair, table_.inject_pair);
  keep_if(claimed.max_inject_write != 0, table_.inject_write);
  keep_if(inner.flush && !options.removes(flush_call), table_.flush);
  keep_if(!options.removes(ring_call), table_.ring);
  keep_if(!options.removes(wait_calls) && inner.wait_descriptor && inner.arm && inner.wait_descriptor(handle_) >= 0,
          table_.wait_descriptor, table_.arm);
}

void Transport::close() {
  require(own_registrations_ == 0, "it closed a transport before dropping registrations that are not shared");
  for (const auto& connection : connections_) ledgers().connections.remove(connection.get());
  if (anchor_registration) inner.deregister(anchor_registration);
  inner.close(handle_);
}

heddle_result Transport::create_connection(const heddle_connection_params& params, heddle_connection*& result,
                                           heddle_address& address, heddle_error& error) {
  require(params.local && params.dialler <= 1, "create_connection lacks a parameter");
  if (fails(options.fail_create, "create_connection", HEDDLE_CAUSE_LIMIT, error)) return HEDDLE_FAILED;
  const auto connection = std::make_shared<Connection>(*this, params.owner);
  heddle_connection_params ours = params;
  ours.owner = connection.get();
  if (inner.create_connection(handle_, &ours, &connection->handle, &address, &error) != HEDDLE_OK) return HEDDLE_FAILED;
  const heddle_registration key = anchor_registration ? *anchor_registration : heddle_registration{};
  if (address.length + sizeof key > sizeof address.bytes) give_up("the inner provider's address leaves no room");
  std::memcpy(address.bytes + address.length, &key, sizeof key);
  address.length += sizeof key;
  connections_.push_back(connection);
  ledgers().connections.add(connection.get(), connection);
  result = reinterpret_cast<heddle_connection*>(connection.get());
  return HEDDLE_OK;
}

std::uint64_t Transport::domain() const {
  return claimed.registration_domain != 0 ? claimed.registration_domain : reinterpret_cast<std::uintptr_t>(this);
}

void Transport::check_access(std::uint32_t access) const {
  const auto asks = [&](std::uint32_t bits) { return (access & bits) != 0; };
  require(!asks(HEDDLE_ACCESS_REMOTE_READ | HEDDLE_ACCESS_REMOTE_WRITE) || claims(HEDDLE_CAP_ONE_SIDED),
          "it asked for remote access without HEDDLE_CAP_ONE_SIDED");
  require(!asks(HEDDLE_ACCESS_ON_DEMAND) || claims(HEDDLE_CAP_ON_DEMAND),
          "it registered on demand without HEDDLE_CAP_ON_DEMAND");
  require(!asks(HEDDLE_ACCESS_REMOTE_ATOMIC) || (claims(HEDDLE_CAP_ATOMICS) && !asks(HEDDLE_ACCESS_ON_DEMAND)),
          "it asked for atomic access on demand, or without HEDDLE_CAP_ATOMICS");
}

heddle_result Transport::register_memory(void* data, std::size_t length, std::uint32_t access,
                                         heddle_registration*& result, heddle_error& error) {
  const bool is_shared = claimed.registration_domain != 0;
  std::optional<Turn> turn;
  if (!is_shared) turn.emplace(*this);
  require(length != 0, "it registered no bytes");
  check_access(access);
  if (fails(options.fail_register, "register_memory", HEDDLE_CAUSE_LIMIT, error)) return HEDDLE_FAILED;

  heddle_registration* real = nullptr;
  if (inner.register_memory(handle_, data, length, access, &real, &error) != HEDDLE_OK) return HEDDLE_FAILED;
  const std::shared_ptr<Registration> made(new Registration{*real, real, inner.deregister,
                                                            reinterpret_cast<std::uintptr_t>(data), length, access,
                                                            domain(), is_shared ? nullptr : this});
  if (!is_shared) ++own_registrations_;
  result = made.get();
  ledgers().registrations.add(result, made);
  return HEDDLE_OK;
}

void Transport::deregister(heddle_registration* handle) {
  const std::shared_ptr<Registration> registration = ledgers().registrations.find(handle);
  ledgers().registrations.remove(handle);
  std::optional<Turn> turn;
  if (Transport* const maker = registration->maker) {
    turn.emplace(*maker);
    --maker->own_registrations_;
  }
  registration->is_dropped = true;
  registration->deregister_inner(registration->inner);
}

Time Transport::soon() { return Clock::now() + std::chrono::microseconds(1 + dice.below(dice.one_in(32) ? 1000 : 50)); }

void Transport::take_back_lent() {
  for (auto& bytes : lent_) {
    if (!bytes.empty()) ::explicit_bzero(bytes.data(), bytes.size());
  }
  lent_.clear();
}

void Transport::poll_inner(Time now) {
  // A message that came while the core was away has had its delay. To hide it now would be to lose it, if its sender
  // has died since.
  if (now - std::exchange(last_poll_, now) > 1ms) polls_to_catch_up_ = 4;
  std::array<heddle_event, 32> events;
  const std::size_t count = inner.poll(handle_, events.data(), events.size());
  for (const heddle_event& event : std::span(events).first(count)) static_cast<Connection*>(event.owner)->note(event);
  if (count == 0 && polls_to_catch_up_ != 0) --polls_to_catch_up_;
}

std::size_t Transport::poll(std::span<heddle_event> events) {
  require(events.size() >= 8, "it polled for fewer than 8 events");
  take_back_lent();
  const Time now = Clock::now();
  for (const auto& connection : connections_) connection->move_on(now);
  poll_inner(now);
  std::size_t count = 0;
  for (const auto& connection : connections_) {
    while (count < events.size() && connection->report(now, events[count])) ++count;
  }
  std::erase_if(connections_, [](const auto& connection) { return connection->is_over(); });
  if (connections_.size() > 1) std::rotate(connections_.begin(), connections_.begin() + 1, connections_.end());
  return count;
}

bool Transport::arm() {
  take_back_lent();
  const Time now = Clock::now();
  Time next = Time::max();
  for (const auto& connection : connections_) next = std::min(next, connection->next_turn(now));
  return next > now && inner.arm(handle_) != 0 && alarm_->set(next);
}

}  // namespace heddle::unruly
