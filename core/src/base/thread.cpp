#include "base/thread.hpp"

#include <pthread.h>
#include <sched.h>

#include <csignal>
#include <cstring>
#include <thread>

namespace heddle::detail {
namespace {

/// A new thread inherits the mask, so it is never without it.
class SignalsBlocked {
 public:
  SignalsBlocked() noexcept {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

/// Does nothing if the caller is not pinned, or the process may use no other CPU.
void move_off_callers_cpu(pthread_t thread) noexcept {
  cpu_set_t callers{};
  if (::sched_getaffinity(0, sizeof callers, &callers) != 0 || CPU_COUNT(&callers) != 1) return;
  cpu_set_t others;
  std::memset(&others, 0xff, sizeof others);
  CPU_XOR(&others, &others, &callers);
  ::pthread_setaffinity_np(thread, sizeof others, &others);
}

}  // namespace

void start_background_thread(const char* name, std::function<void()> body) {
  const SignalsBlocked blocked;
  std::thread thread(std::move(body));
  const sched_param ordinary{};
  ::pthread_setschedparam(thread.native_handle(), SCHED_OTHER, &ordinary);
  move_off_callers_cpu(thread.native_handle());
  ::pthread_setname_np(thread.native_handle(), name);
  thread.detach();
}

}  // namespace heddle::detail
