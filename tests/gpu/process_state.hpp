// What loading a driver may change in a process.
#pragma once

#include <fcntl.h>

#include <csignal>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>

namespace heddle::test {

struct ProcessState {
  /// Each thread, descriptor and signal handler, by a key that stays while it does.
  std::map<std::string, std::string> things;
  long address_space_kib = 0;
  long resident_kib = 0;

  static ProcessState now() {
    namespace fs = std::filesystem;
    ProcessState state;
    for (const auto& task : fs::directory_iterator("/proc/self/task")) {
      std::string name;
      std::getline(std::ifstream(task.path() / "comm"), name);
      state.things[task.path()] = "thread " + name;
    }
    for (const auto& entry : fs::directory_iterator("/proc/self/fd")) {
      std::error_code gone;
      const std::string target = fs::read_symlink(entry, gone);
      if (target.starts_with("/proc/") && target.ends_with("/fd")) continue;
      const bool closes = (::fcntl(std::stoi(entry.path().filename()), F_GETFD) & FD_CLOEXEC) != 0;
      state.things[entry.path().string() + target] =
          "descriptor " + target + (closes ? ", closed on exec" : ", left open on exec");
    }
    for (int signal = 1; signal < NSIG; ++signal) {
      struct sigaction action{};
      if (::sigaction(signal, nullptr, &action) != 0) continue;
      const std::string name = "handler of signal " + std::to_string(signal);
      state.things[name + " at " + std::to_string(reinterpret_cast<std::uintptr_t>(action.sa_handler))] = name;
    }
    std::ifstream status("/proc/self/status");
    for (std::string word; status >> word;) {
      if (word == "VmSize:") status >> state.address_space_kib;
      if (word == "VmRSS:") status >> state.resident_kib;
    }
    return state;
  }

  /// Prints what has been added since this state, and then becomes the present one.
  void report(const char* step) {
    const ProcessState later = now();
    std::map<std::string, int> added;
    for (const auto& [key, description] : later.things) {
      if (!things.contains(key)) ++added[description];
    }
    std::printf("%s added %ld MiB of address space, %ld MiB of resident memory, and %s\n", step,
                (later.address_space_kib - address_space_kib) / 1024, (later.resident_kib - resident_kib) / 1024,
                added.empty() ? "no thread, descriptor or signal handler" : "only these:");
    for (const auto& [description, count] : added) std::printf("  %d x %s\n", count, description.c_str());
    *this = later;
  }
};

}  // namespace heddle::test
