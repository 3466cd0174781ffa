#include "shm/rig.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <sstream>

namespace heddle::test {

std::vector<Mapped> mappings_of(std::string_view label) {
  std::vector<Mapped> found;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("memfd:" + std::string(label)) == std::string::npos) continue;
    std::uintptr_t start = 0;
    std::uintptr_t end = 0;
    char dash = 0;
    std::string rights;
    std::istringstream(line) >> std::hex >> start >> dash >> end >> rights;
    found.push_back({{reinterpret_cast<std::byte*>(start), end - start}, rights});
  }
  return found;
}

std::size_t resident_bytes(MutableBytes pages) {
  const auto page = static_cast<std::size_t>(::getpagesize());
  std::vector<unsigned char> states(pages.size() / page + 1);
  REQUIRE(::mincore(pages.data(), pages.size(), states.data()) == 0);
  return page * std::ranges::count_if(states, [](unsigned char state) { return (state & 1) != 0; });
}

void on_touching(std::byte* page, std::function<void()> action) {
  static std::function<void()> pending;
  pending = [page, action = std::move(action)] {
    action();
    ::mprotect(page, 1, PROT_READ | PROT_WRITE);
  };
  struct sigaction once = {};
  once.sa_handler = [](int) { pending(); };
  once.sa_flags = SA_RESETHAND;
  REQUIRE(::sigaction(SIGSEGV, &once, nullptr) == 0);
  REQUIRE(::mprotect(page, 1, PROT_NONE) == 0);
}

}  // namespace heddle::test
