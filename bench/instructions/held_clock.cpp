#include "held_clock.hpp"

#include <dlfcn.h>

#include <ctime>

namespace {

decltype(&clock_gettime) real_clock_gettime = nullptr;
bool is_held = false;
timespec held_time;

}  // namespace

extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  if (!real_clock_gettime) {
    real_clock_gettime = reinterpret_cast<decltype(&clock_gettime)>(::dlsym(RTLD_NEXT, "clock_gettime"));
  }
  const int result = real_clock_gettime(clock, time);
  if (is_held && clock != CLOCK_REALTIME) *time = held_time;
  return result;
}

namespace heddle::bench {

HeldClock::HeldClock() {
  clock_gettime(CLOCK_MONOTONIC, &held_time);
  is_held = true;
}

HeldClock::~HeldClock() { is_held = false; }

void HeldClock::step() {
  constexpr long second = 1'000'000'000;
  const long nanoseconds = held_time.tv_nsec + 50'000;
  held_time = {held_time.tv_sec + nanoseconds / second, nanoseconds % second};
}

}  // namespace heddle::bench
