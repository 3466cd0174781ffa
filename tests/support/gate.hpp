#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace heddle::test {

/// Makes a call slow for as long as a test likes. The test's own thread is never held, so that it fails and does not
/// hang.
class Gate {
 public:
  void pass() {
    ++arrivals_;
    for (int i = 0; i < 60'000 && !is_open_ && std::this_thread::get_id() != owner_; ++i)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    ++departures_;
  }
  void open() { is_open_ = true; }
  void close() {
    arrivals_ = departures_ = 0;
    is_open_ = false;
  }

  [[nodiscard]] int arrivals() const { return arrivals_; }
  [[nodiscard]] bool is_holding() const { return arrivals_ > departures_; }

 private:
  const std::thread::id owner_ = std::this_thread::get_id();
  std::atomic<bool> is_open_ = true;
  std::atomic<int> arrivals_ = 0;
  std::atomic<int> departures_ = 0;
};

}  // namespace heddle::test
