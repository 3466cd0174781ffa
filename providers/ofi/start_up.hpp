// Starts libfabric, which takes some settings only from the environment, once for the whole process, and undoes
// what it does to that process.
#pragma once

#include <sched.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <mutex>
#include <string_view>

namespace heddle::ofi {

// Held around the calls in which libfabric starts its providers. Puts back the signal handlers and this thread's CPU
// affinity. The first one also starts libfabric. Throws in a child that was forked during one.
class ProcessGuard {
 public:
  ProcessGuard();
  ~ProcessGuard();

 private:
  // Counts the guards that hold the lock or wait for it.
  struct Entry {
    Entry();
    ~Entry();
  };

  Entry entry_;
  // Or one guard could save, and later put back, a handler that libfabric installed during another.
  std::lock_guard<std::mutex> lock_;
  std::array<struct sigaction, 32> handlers_{};
  cpu_set_t cpus_{};
  bool has_cpus_;
};

// Call the rest within a ProcessGuard.

// The version of libfabric's interface to ask for.
uint32_t api_version() noexcept;

// Whether this variant may complete a send whose bytes still wait in this process for another poll. It does if the user
// asked for that, or something else started libfabric.
bool buffers_sends(std::string_view variant) noexcept;

// verbs opens every card to list it, and keeps them open. Its connections then hang in a forked child.
void note_cards_opened() noexcept;
bool parent_opened_cards() noexcept;

}  // namespace heddle::ofi
