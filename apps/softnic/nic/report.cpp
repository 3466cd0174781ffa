#include "nic/report.hpp"

#include <fmt/core.h>

#include <cstdio>

namespace softnic {
namespace {

// A fault on the data path repeats with every message, and the first few say it all.
constexpr size_t most_printed = 20;

void print(size_t count, std::string_view kind, pid_t process, std::string_view what) {
  if (count > most_printed) return;
  auto text = fmt::format("heddle-softnic: {} in process {}: {}\n", kind, process, what);
  if (count == most_printed) text += fmt::format("heddle-softnic: further {}s are not shown\n", kind);
  std::fputs(text.c_str(), stderr);
}

}  // namespace

void Report::violation(pid_t process, std::string_view what) { print(++violations_, "violation", process, what); }

void Report::note(pid_t process, std::string_view what) { print(++notes_, "note", process, what); }

}  // namespace softnic
