#include "transport.hpp"

#include <sys/epoll.h>

namespace heddle::shm {
namespace {

constexpr std::size_t always_polled = 16;
constexpr std::chrono::microseconds between_looks(5);
constexpr std::chrono::milliseconds between_rests(2);

/// Sets their bells. False if it is not safe to rely on that.
bool set_bells(std::span<Connection* const> connections) noexcept {
  bool was_spinning = false;
  for (Connection* connection : connections) was_spinning |= connection->set_bell();
  std::atomic_thread_fence(std::memory_order_seq_cst);
  return !was_spinning || fence_everywhere();
}

}  // namespace

Transport::Transport(std::size_t ring_size, CrossMemory cross_memory)
    : cross_memory_(cross_memory), epoll_(::epoll_create1(EPOLL_CLOEXEC)) {
  if (!epoll_) throw system_failure("cannot create an epoll");
  address_ = {.version = format_version,
              .ring_size = static_cast<std::uint32_t>(ring_size),
              .registry = registry_.address(),
              .obeys_barriers = obey_barriers()};
}

Connection& Transport::create_connection(void* owner, bool is_dialler) {
  // So that listing one cannot fail.
  for (auto* list : {&polled_, &chores_}) {
    if (list->capacity() <= connections_.size()) list->reserve(2 * connections_.size() + 1);
  }
  auto connection = std::make_unique<Connection>(*this, owner, is_dialler);
  Connection* const made = connection.get();
  connections_.emplace(made, std::move(connection));
  return *made;
}

void Transport::deregister(Registration& registration) noexcept {
  if (registration.is_granted) {
    for (const auto& [address, connection] : connections_) connection->withdraw(registration);
    // Only now, so that all peers let go at once.
    for (const auto& [address, connection] : connections_) connection->take_back();
  }
  registry_.remove(registration);
}

void Transport::unmap_withdrawn() noexcept {
  for (const auto& [address, connection] : connections_) connection->unmap_withdrawn();
}

void Transport::admit(Connection& connection, int line) {
  epoll_event event{.events = EPOLLIN, .data = {.ptr = &connection}};
  if (::epoll_ctl(descriptor(), EPOLL_CTL_ADD, line, &event) != 0) throw system_failure("cannot add to an epoll");
  poll_often(connection);
}

/// Closing it would not do, since a forked child may hold it too.
void Transport::unwatch(int line) noexcept {
  if (line >= 0) ::epoll_ctl(descriptor(), EPOLL_CTL_DEL, line, nullptr);
}

void Transport::poll_often(Connection& connection) noexcept {
  if (std::exchange(connection.is_polled, true)) return;
  polled_.push_back(&connection);
  needs_attention_ = true;
}

void Transport::schedule(Connection& connection) noexcept {
  connection.note_new_chore();
  if (!connection.is_open()) has_ended_ones_ = true;
  if (!std::exchange(connection.is_listed_for_chores, true)) chores_.push_back(&connection);
  needs_attention_ = true;
}

[[gnu::noinline]] heddle_event* Transport::attend(heddle_event* out, heddle_event* end) noexcept {
  if (has_resting_ || polled_.size() > always_polled) mind_crowd();
  if (std::exchange(has_ended_ones_, false)) {
    std::erase_if(polled_, [](Connection* each) { return !(each->is_polled = each->is_open()); });
  }
  out = do_chores(out, end);
  needs_attention_ = !chores_.empty() || has_resting_ || polled_.size() > always_polled;
  return out;
}

/// Those that are not reached go first next time.
heddle_event* Transport::do_chores(heddle_event* out, heddle_event* end) noexcept {
  auto kept = chores_.begin();
  auto next = chores_.begin();
  for (; next != chores_.end() && out != end; ++next) {
    Connection& connection = **next;
    out = connection.do_chores(out, end);
    connection.is_listed_for_chores = connection.has_chores();
    if (connection.is_listed_for_chores) *kept++ = &connection;
    if (connection.is_released()) connections_.erase(&connection);
  }
  next = chores_.erase(kept, next);
  std::rotate(chores_.begin(), next, chores_.end());
  return out;
}

[[gnu::noinline]] void Transport::put_last(std::vector<Connection*>::iterator end) noexcept {
  std::rotate(polled_.begin(), end, polled_.end());
}

void Transport::mind_crowd() noexcept {
  const Clock::time_point now = Clock::now();
  if (has_resting_ && now >= next_look_) {
    look_at_lines();
    next_look_ = now + between_looks;
  }
  if (now < next_rest_) return;
  next_rest_ = now + between_rests;
  if (connections_.size() > always_polled) return rest_idle_ones();
  for (const auto& [address, connection] : connections_) {
    if (connection->is_open()) poll_often(*connection);
  }
  has_resting_ = false;
}

void Transport::rest_idle_ones() noexcept {
  if (polled_.size() <= always_polled) return;
  const auto idle =
      std::partition(polled_.begin(), polled_.end(), [](Connection* each) { return !each->has_been_idle(); });
  if (!set_bells({idle, polled_.end()})) return;
  const auto rests = [](Connection* each) { return !(each->is_polled = !each->is_quiet()); };
  polled_.erase(std::remove_if(idle, polled_.end(), rests), polled_.end());
  has_resting_ = true;
}

void Transport::look_at_lines() noexcept {
  std::array<epoll_event, 64> events;
  int count = events.size();
  for (std::size_t seen = 0; count == events.size() && seen < connections_.size(); seen += count) {
    count = std::max(::epoll_wait(descriptor(), events.data(), events.size(), 0), 0);
    for (const epoll_event& event : std::span(events).first(count)) {
      auto& connection = *static_cast<Connection*>(event.data.ptr);
      connection.read_line();
      if (connection.is_open()) poll_often(connection);
    }
  }
}

bool Transport::arm() noexcept {
  look_at_lines();
  next_look_ = {};
  const auto is_quiet = [](Connection* each) { return each->is_quiet(); };
  // Each is asked, so that all which have news use it up in the same turn.
  return set_bells(polled_) && std::cmp_equal(std::ranges::count_if(polled_, is_quiet), polled_.size()) &&
         std::ranges::all_of(chores_, &Connection::is_stuck);
}

}  // namespace heddle::shm
