#include "process/interrupt.hpp"

#include <sys/eventfd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <initializer_list>

namespace heddle::app {

namespace {

std::atomic<int> noted_signal = 0;
std::atomic<std::chrono::steady_clock::time_point> noted_time = std::chrono::steady_clock::time_point::max();
std::atomic<int> interrupt_bell = -1;

void note_signal(int number) {
  const int saved = errno;
  // `timeout` signals its child, and then the whole group.
  constexpr std::chrono::milliseconds same_signal(250);
  const auto now = std::chrono::steady_clock::now();
  if (noted_signal.exchange(number) == 0) {
    noted_time = now;
  } else if (now - noted_time.load() > same_signal) {
    std::signal(number, SIG_DFL);
    std::raise(number);
  }
  eventfd_write(interrupt_bell, 1);
  errno = saved;
}

}  // namespace

void catch_interrupt(BlockedCalls calls) {
  if (interrupt_bell < 0) interrupt_bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  struct sigaction action{};
  action.sa_handler = note_signal;
  action.sa_flags = calls == BlockedCalls::go_on ? SA_RESTART : 0;
  for (const int number : {SIGINT, SIGTERM}) sigaction(number, &action, nullptr);
}

bool is_interrupted() noexcept { return noted_signal.load(std::memory_order_relaxed) != 0; }

int interrupt_descriptor() noexcept { return interrupt_bell; }

void end_as_interrupted() {
  std::signal(noted_signal, SIG_DFL);
  std::raise(noted_signal);
  std::_Exit(128 + noted_signal);
}

}  // namespace heddle::app
