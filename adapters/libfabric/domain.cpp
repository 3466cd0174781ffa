#include "domain.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <system_error>

#include "endpoint.hpp"

namespace heddle::fabric {
namespace {

using Clock = std::chrono::steady_clock;

/// A rank may compute for any time before it first answers, and one that has died is noticed without these.
constexpr std::array<std::pair<const char*, const char*>, 3> own_defaults{
    {{"connect.timeout", "86400s"}, {"listen.silence", "86400s"}, {"security.encrypt", "false"}}};

Settings load_settings() {
  Settings settings = Settings::load();
  for (const auto& [key, value] : own_defaults) {
    if (std::ranges::find(settings.entries(), key, &Settings::Entry::key)->origin == "default")
      settings.set(key, value, "the libfabric provider");
  }
  return settings;
}

/// Heddle registers buffers by itself, so a caller's registration need only be accepted.
struct Registration : fid_mr, Domain::Member {
  Registration(Domain& its_domain, std::uint64_t its_key, void* user) noexcept
      : fid_mr{{FI_CLASS_MR, user, closing_calls<Registration, fid_mr>()}, nullptr, its_key}, Member(its_domain) {}
  static bool is_in_use() noexcept { return false; }
};

int register_memory(fid* domain, std::uint64_t access, std::uint64_t key, fid_mr** made, void* user) noexcept {
  if ((access & (FI_REMOTE_READ | FI_REMOTE_WRITE)) != 0) return -FI_EOPNOTSUPP;
  *made = new (std::nothrow) Registration(*static_cast<Domain*>(reinterpret_cast<fid_domain*>(domain)), key, user);
  return *made ? 0 : -FI_ENOMEM;
}

fi_ops_mr memory_calls{
    .size = sizeof memory_calls,
    .reg = [](fid* domain, const void*, std::size_t, std::uint64_t access, std::uint64_t, std::uint64_t key,
              std::uint64_t, fid_mr** made, void* user) { return register_memory(domain, access, key, made, user); },
    .regv = [](fid* domain, const iovec*, std::size_t, std::uint64_t access, std::uint64_t, std::uint64_t key,
               std::uint64_t, fid_mr** made, void* user) { return register_memory(domain, access, key, made, user); },
    .regattr =
        [](fid* domain, const fi_mr_attr* wanted, std::uint64_t, fid_mr** made) {
          if (wanted->iface != FI_HMEM_SYSTEM) return -FI_EOPNOTSUPP;
          return register_memory(domain, wanted->access, wanted->requested_key, made, wanted->context);
        }};

/// `T::check` gives 0, or the error for attributes that it lacks.
template <class T, class Attributes, class Fid>
int open_member(fid_domain* domain, Attributes* attributes, Fid** made, void* user) noexcept {
  return guarded([&] {
    if (const int refusal = T::check(*attributes)) return refusal;
    *made = std::make_unique<T>(*static_cast<Domain*>(domain), *attributes, user).release();
    return 0;
  });
}

fi_ops_domain domain_calls{.size = sizeof domain_calls,
                           .av_open = open_member<AddressVector>,
                           .cq_open = open_member<CompletionQueue>,
                           .endpoint = open_member<Port>,
                           .scalable_ep = unsupported,
                           .cntr_open = open_member<Counter>,
                           .poll_open = unsupported,
                           .stx_ctx = unsupported,
                           .srx_ctx = unsupported,
                           .query_atomic = unsupported,
                           .query_collective = unsupported,
                           .endpoint2 = unsupported};

}  // namespace

int Domain::open(fid_fabric* /*fabric*/, fi_info* info, fid_domain** domain, void* context) noexcept {
  return guarded([&] {
    *domain = std::make_unique<Domain>(*info, context).release();
    return 0;
  });
}

Domain::Domain(const fi_info& info, void* user)
    : fid_domain{{FI_CLASS_DOMAIN, user, closing_calls<Domain, fid_domain>()}, &domain_calls, &memory_calls},
      context(load_settings()),
      is_shared_(!info.domain_attr || info.domain_attr->threading != FI_THREAD_DOMAIN),
      bell_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (bell_ < 0) throw std::system_error(errno, std::generic_category(), "cannot make an eventfd");
}

Domain::~Domain() { ::close(bell_); }

void Domain::wake() const noexcept { ::eventfd_write(bell_, 1); }

/// This call may have ended what the sleeper waits for, or taken its wake-up.
void Domain::unlock() noexcept {
  if (has_sleeper_ && !std::exchange(has_rung_, true)) wake();
  mutex_.unlock();
}

bool Domain::wait(const std::function<bool()>& is_done, int timeout) {
  const auto deadline = timeout < 0 ? Clock::time_point::max() : Clock::now() + std::chrono::milliseconds(timeout);
  std::unique_lock lock(mutex_);
  while (true) {
    std::size_t events = 0;
    if (!has_sleeper_) {
      for (Port* port : ports) events += port->progress();
    }
    if (is_done()) return true;
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (left.count() <= 0) return false;
    if (has_sleeper_) {
      followers_.wait_until(lock, deadline);
    } else if (events == 0) {
      sleep(lock, timeout < 0 ? -1 : static_cast<int>(left.count()));
    } else {
      // Another thread may be waiting to post what this one waits for.
      lock.unlock();
      lock.lock();
    }
  }
}

void Domain::sleep(std::unique_lock<std::mutex>& lock, int timeout) {
  std::vector<pollfd> wakers{{.fd = bell_, .events = POLLIN}};
  for (Port* port : ports) {
    wakers.push_back({.fd = port->worker.descriptor(), .events = POLLIN});
    if (!port->worker.arm()) return;
  }
  has_sleeper_ = true;
  lock.unlock();
  ::poll(wakers.data(), wakers.size(), timeout);
  lock.lock();
  eventfd_t rings = 0;
  ::eventfd_read(bell_, &rings);
  has_sleeper_ = has_rung_ = false;
  followers_.notify_all();
}

}  // namespace heddle::fabric
