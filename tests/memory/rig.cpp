#include "memory/rig.hpp"

#include <algorithm>
#include <cstdio>
#include <fstream>

#include "support/processes.hpp"

namespace heddle::test {
namespace {

Settings settings_with(Changes changes) {
  Settings settings = Settings::load();
  settings.set("memory.odp", "off").set("memory.copy_limit", "0").set("memory.cache_budget", "256MiB");
  settings.set("connect.timeout", "60s");
  for (const auto& [key, value] : changes) settings.set(key, value);
  return settings;
}

}  // namespace

Rig::Rig(Changes changes)
    : context(settings_with(changes), [this](LogLevel, std::string_view text) { log.append(text).append("\n"); }) {}

Rig::Rig(Context shared) : context(std::move(shared)) {}

void Rig::carry(Bytes from, MutableBytes to) {
  auto send = near.send(1, from);
  far.recv(1, to).get();
  send.get();
}

bool Rig::carries(MutableBytes from, MutableBytes to, std::uint64_t seed) {
  fill(from, seed);
  carry(from, to);
  return has_pattern(to.first(from.size()), seed);
}

bool Rig::has_windows() const { return std::ranges::count(near.info().details, Detail{"windows", "yes"}) != 0; }

MemoryCounters Rig::counters() {
  // A worker does that before it sleeps.
  (void)far.recv(99, {}).wait_for(std::chrono::milliseconds(20));
  return context.memory_counters();
}

std::size_t Rig::log_lines() const { return static_cast<std::size_t>(std::ranges::count(log, '\n')); }

std::size_t kibibyte_field(const char* path, std::string_view name) {
  std::ifstream file(path);
  for (std::string word; file >> word;) {
    if (std::size_t value = 0; word == name && file >> value) return value * kib;
  }
  throw std::runtime_error(std::string(path) + " has no " + std::string(name));
}

bool is_watched(Bytes memory) {
  const auto address = reinterpret_cast<std::uintptr_t>(memory.data());
  std::ifstream file("/proc/self/smaps");
  bool is_inside = false;
  for (std::string line; std::getline(file, line);) {
    if (unsigned long start = 0, end = 0; std::sscanf(line.c_str(), "%lx-%lx ", &start, &end) == 2) {
      is_inside = start <= address && address < end;
    }
    if (is_inside && line.starts_with("VmFlags:")) return line.find(" uw") != std::string::npos;
  }
  throw std::runtime_error("it is not mapped");
}

void in_a_child(const std::function<void()>& body) {
  // Loading a plugin is slow, and may take rights that the child gives up.
  static const Context loaded;
  CHECK(run_processes([&](int) { body(); }, [](int) {}) == "");
}

}  // namespace heddle::test
