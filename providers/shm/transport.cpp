#include "transport.hpp"

#include <sys/epoll.h>

namespace heddle::shm {
namespace {

constexpr std::size_t always_active = 16;
constexpr std::chrono::microseconds between_socket_checks(5);
constexpr std::chrono::milliseconds between_parkings(2);
// While no connection is parked, no message waits for the clock.
constexpr unsigned polls_between_clock_reads = 64;

/// False if it is not safe to rely on them.
bool request_wakeups(std::span<Connection* const> connections) noexcept {
  bool was_spinning = false;
  for (Connection* connection : connections) was_spinning |= connection->request_wakeup();
  std::atomic_thread_fence(std::memory_order_seq_cst);
  return !was_spinning || fence_everywhere();
}

}  // namespace

Transport::Transport(std::size_t ring_size, CrossMemory cross_memory, const heddle_setup_thread* setup_thread)
    : cross_memory_(cross_memory), setup_thread_(setup_thread), epoll_(::epoll_create1(EPOLL_CLOEXEC)) {
  if (!epoll_) throw system_failure("cannot create an epoll");
  address_ = {.version = format_version,
              .ring_size = static_cast<std::uint32_t>(ring_size),
              .registry = registry_.address(),
              .has_membarrier = register_for_membarrier()};
}

Connection& Transport::create_connection(void* owner, bool is_dialler) {
  // So that listing one cannot fail.
  for (auto* list : {&active_, &scheduled_}) {
    if (list->capacity() <= connections_.size()) list->reserve(2 * connections_.size() + 1);
  }
  auto connection = std::make_unique<Connection>(*this, owner, is_dialler);
  Connection* const made = connection.get();
  connections_.emplace(made, std::move(connection));
  return *made;
}

void Transport::withdraw(const Registration& registration) noexcept {
  if (!registration.is_granted) return;
  for (const auto& [address, connection] : connections_) connection->withdraw(registration);
}

void Transport::deregister(Registration& registration) noexcept {
  if (registration.is_granted) {
    withdraw(registration);
    // Only now, so that all peers let go at once.
    for (const auto& [address, connection] : connections_) connection->take_back(&registration);
  }
  registry_.remove(registration);
}

void Transport::unmap_withdrawn() noexcept {
  for (const auto& [address, connection] : connections_) connection->unmap_withdrawn();
}

void Transport::watch(Connection& connection, int socket) {
  epoll_event event{.events = EPOLLIN, .data = {.ptr = &connection}};
  if (::epoll_ctl(descriptor(), EPOLL_CTL_ADD, socket, &event) != 0) throw system_failure("cannot add to an epoll");
  activate(connection);
}

/// Closing it would not do, since a forked child may hold it too.
void Transport::unwatch(int socket) noexcept {
  if (socket >= 0) ::epoll_ctl(descriptor(), EPOLL_CTL_DEL, socket, nullptr);
}

void Transport::activate(Connection& connection) noexcept {
  if (std::exchange(connection.is_active, true)) return;
  active_.push_back(&connection);
  only_ = nullptr;
}

[[gnu::noinline]] void Transport::add_to_scheduled(Connection& connection) noexcept {
  connection.is_scheduled = true;
  scheduled_.push_back(&connection);
  only_ = nullptr;
}

[[gnu::noinline]] std::size_t Transport::poll_all(heddle_event* events, std::size_t capacity) noexcept {
  if (has_parked_ || (active_.size() > always_active && ++polls_ % polls_between_clock_reads == 0)) review_active();
  const std::size_t advanced = scheduled_.empty() ? 0 : advance_scheduled(events, events + capacity / 2) - events;
  const std::size_t count = capacity - receive(events + advanced, capacity - advanced);
  if (active_.size() == 1 && scheduled_.empty() && !has_parked_) only_ = active_.front();
  if (count == 0 && last_heard_) return note_idle(*last_heard_);
  was_idle_ = false;
  return count;
}

[[gnu::noinline]] std::size_t Transport::take_further_messages(heddle_event* events, std::size_t capacity,
                                                               std::uint64_t stamp) noexcept {
  return 1 + only_->take_messages(stamp, events + 1, capacity - 1);
}

[[gnu::noinline]] std::size_t Transport::note_idle(Connection& likely_next) noexcept {
  was_idle_ = true;
  likely_next.prefetch_next();
  return 0;
}

/// Returns the room that is left. Those that are not reached go first next time.
[[gnu::always_inline]] inline std::size_t Transport::receive(heddle_event* out, std::size_t room) noexcept {
  if (first_to_poll_ >= active_.size()) first_to_poll_ = 0;
  const auto first = active_.begin() + static_cast<std::ptrdiff_t>(first_to_poll_);
  for (auto next = first, stop = active_.end();; next = active_.begin(), stop = first) {
    for (; next != stop; ++next) {
      Connection& connection = **next;
      const std::uint64_t stamp = connection.next_stamp();
      if (stamp == 0) continue;
      last_heard_ = &connection;
      std::size_t count = connection.take_messages(stamp, out, was_idle_ ? 1 : room);
      if (count == 0) [[unlikely]]
        count = connection.receive(out, out + room) - out;
      out += count;
      room -= count;
      if (room != 0) continue;
      first_to_poll_ = next + 1 - active_.begin();
      return 0;
    }
    if (stop != first) continue;
    first_to_poll_ = 0;
    return room;
  }
}

/// Likewise.
[[gnu::noinline]] heddle_event* Transport::advance_scheduled(heddle_event* out, heddle_event* end) noexcept {
  if (std::exchange(has_ended_, false)) {
    std::erase_if(active_, [](Connection* each) { return !(each->is_active = each->is_open()); });
  }
  auto kept = scheduled_.begin();
  auto next = scheduled_.begin();
  for (; next != scheduled_.end() && out != end; ++next) {
    Connection& connection = **next;
    out = connection.advance(out, end);
    connection.is_scheduled = connection.has_work();
    if (connection.is_scheduled) *kept++ = &connection;
    if (!connection.is_released()) continue;
    if (last_heard_ == &connection) last_heard_ = nullptr;
    connections_.erase(&connection);
  }
  next = scheduled_.erase(kept, next);
  std::rotate(scheduled_.begin(), next, scheduled_.end());
  return out;
}

[[gnu::noinline]] void Transport::review_active() noexcept {
  const Clock::time_point now = Clock::now();
  if (has_parked_ && now >= next_socket_check_) {
    check_sockets();
    next_socket_check_ = now + between_socket_checks;
  }
  if (now < next_parking_) return;
  next_parking_ = now + between_parkings;
  if (connections_.size() > always_active) {
    park_idle();
  } else {
    for (const auto& [address, connection] : connections_) {
      if (connection->is_open()) activate(*connection);
    }
  }
  has_parked_ &= active_.size() != connections_.size();
}

void Transport::park_idle() noexcept {
  if (active_.size() <= always_active) return;
  const auto idle =
      std::partition(active_.begin(), active_.end(), [](Connection* each) { return !each->has_been_idle(); });
  if (!request_wakeups({idle, active_.end()})) return;
  const auto parks = [](Connection* each) { return !(each->is_active = !each->can_sleep()); };
  const auto parked = std::remove_if(idle, active_.end(), parks);
  has_parked_ |= parked != active_.end();
  active_.erase(parked, active_.end());
}

void Transport::check_sockets() noexcept {
  std::array<epoll_event, 64> events;
  int count = events.size();
  for (std::size_t seen = 0; count == events.size() && seen < connections_.size(); seen += count) {
    count = std::max(::epoll_wait(descriptor(), events.data(), events.size(), 0), 0);
    for (const epoll_event& event : std::span(events).first(count)) {
      auto& connection = *static_cast<Connection*>(event.data.ptr);
      connection.read_socket();
      if (connection.is_open()) activate(connection);
    }
  }
}

bool Transport::arm() noexcept {
  check_sockets();
  next_socket_check_ = {};
  const auto can_sleep = [](Connection* each) { return each->can_sleep(); };
  // Each is asked, so that all which have news use it up in the same turn.
  return request_wakeups(active_) && std::cmp_equal(std::ranges::count_if(active_, can_sleep), active_.size()) &&
         std::ranges::all_of(scheduled_, &Connection::is_stalled);
}

}  // namespace heddle::shm
