// What a fork does with the pages that Heddle pins for itself.
#include <fstream>

#include "memory/rig.hpp"

namespace heddle::test {
namespace {

/// Of private mappings that a child does not inherit.
std::size_t bytes_kept_from_children() {
  std::ifstream file("/proc/self/smaps");
  std::size_t total = 0;
  std::size_t size = 0;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("Size:")) size = std::stoul(line.substr(5)) * kib;
    if (line.starts_with("VmFlags:") && line == Mentions{" dc"} && line != Mentions{" sh"}) total += size;
  }
  return total;
}

}  // namespace

TEST_CASE("a forked child inherits neither staging buffers nor the receive slots of verbs") {
  const std::size_t before = bytes_kept_from_children();
  Rig rig({{"verbs.receive_queue", "256"}, {"verbs.message_size", "8KiB"}});
  const std::size_t staging = rig.counters().pinned_bytes;
  REQUIRE(staging > 0);
  CHECK(bytes_kept_from_children() - before >= staging + (rig.near.info().provider == "verbs" ? 2 * mib : 0));
}

}  // namespace heddle::test
