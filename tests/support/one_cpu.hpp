#pragma once

#include <doctest/doctest.h>
#include <sched.h>

#include <chrono>
#include <ctime>

namespace heddle::test {

/// While it lives, this thread runs on one CPU, as do those that it starts.
class OneCpu {
 public:
  explicit OneCpu(int cpu) {
    cpu_set_t one{};
    CPU_SET(cpu, &one);
    REQUIRE(::sched_getaffinity(0, sizeof before_, &before_) == 0);
    REQUIRE(::sched_setaffinity(0, sizeof one, &one) == 0);
  }
  OneCpu(const OneCpu&) = delete;
  OneCpu& operator=(const OneCpu&) = delete;
  ~OneCpu() { ::sched_setaffinity(0, sizeof before_, &before_); }

 private:
  cpu_set_t before_{};
};

/// Unlike the time of day, it does not depend on what else the machine is doing.
inline std::chrono::nanoseconds thread_cpu_time() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace heddle::test
