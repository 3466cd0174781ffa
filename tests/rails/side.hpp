#pragma once

#include <array>
#include <functional>
#include <string>

#include "heddle/heddle.hpp"
#include "support/checks.hpp"

namespace heddle::test {

/// One process of a connected pair. The first listens.
struct BondSide {
  BondSide(int its_number, int socket, const Settings& settings);

  [[nodiscard]] bool is_dialler() const { return number == 1; }
  /// Both sides call it.
  void connect(const std::string& host = "127.0.0.1");
  /// Returns once the other has called it too. Unless it `is_busy`, it makes progress meanwhile.
  void meet(bool is_busy = false);
  /// Makes progress until then. Fails after a minute.
  void until(const std::function<bool()>& is_so, const char* what);
  /// As `info` gives it.
  [[nodiscard]] std::size_t rails() const;
  [[nodiscard]] std::size_t lanes() const;
  /// Both sides call it. It sends large messages until they have so many lanes.
  void open_lanes(std::size_t count);
  /// Both sides call it.
  void close();

  int number;
  int line;
  std::string log;
  Context context;
  Worker worker;
  Endpoint peer;
  std::function<void()> watch = [] {};  ///< Runs again and again while it waits.
};

struct PairOptions {
  std::array<Settings, 2> settings;
  std::string host = "127.0.0.1";
  std::function<void(int number)> prepare;  ///< Runs first in each process.
};

/// Runs `body` on both sides.
void run_pair(const PairOptions& options, const std::function<void(BondSide&)>& body);
inline void run_pair(const Settings& settings, const std::function<void(BondSide&)>& body) {
  run_pair({.settings = {settings, settings}}, body);
}

}  // namespace heddle::test
