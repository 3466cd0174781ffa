// What a storage request costs if its buffer is exposed and revoked for it, beside a slice of one lasting region.
// The client sends a key; the server puts a block, flushes and replies; the client checks the block.
//
// Usage: request-cost PROVIDER
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <vector>

#include "pair.hpp"

namespace {

using heddle::bench::require;
using heddle::bench::Side;

constexpr std::array<std::size_t, 2> sizes{4096, 524288};
constexpr std::size_t rounds = 9;
constexpr std::size_t requests = 200;  // in a round
constexpr std::size_t slots = 4;

std::byte mark_of(std::size_t request) { return static_cast<std::byte>(request % 251); }

void serve(Side& side) {
  const heddle::Memory store = side.context.allocate(sizes.back());
  for (std::size_t request = 0; request < sizes.size() * rounds * 2 * requests; ++request) {
    heddle::Key::Serialized wanted;
    side.peer.recv(1, wanted).get();
    const heddle::Key key = heddle::Key::parse(wanted);
    const heddle::MutableBytes block = store.bytes().first(key.size());
    block.front() = block.back() = mark_of(request);
    auto put = side.peer.put(block, key);
    side.peer.flush().get();
    put.get();
    side.peer.send(2, {}).get();
  }
}

class Client {
 public:
  explicit Client(Side& side) : side_(side) {}

  /// Microseconds for each request of one round.
  double round(std::size_t size, bool exposes) {
    const auto start = std::chrono::steady_clock::now();
    for (std::size_t i = 0; i < requests; ++i) {
      const std::size_t offset = i % slots * size;
      const heddle::MutableBytes block = std::span(memory_).subspan(offset, size);
      if (exposes) {
        heddle::Region region = side_.worker.expose(block, heddle::Access::write);
        ask(region.key_for(side_.peer));
        region.revoke().get();
      } else {
        ask(whole_.slice(offset, size));
      }
      require(block.front() == mark_of(asked_) && block.back() == mark_of(asked_), "the wrong bytes arrived");
      ++asked_;
    }
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / requests;
  }

 private:
  void ask(const heddle::Key& key) {
    side_.peer.send(1, key.serialize()).get();
    side_.peer.recv(2, {}).get();
  }

  Side& side_;
  std::vector<std::byte> memory_ = std::vector<std::byte>(slots * sizes.back());
  heddle::Region lasting_ = side_.worker.expose(memory_, heddle::Access::write);
  heddle::Key whole_ = lasting_.key_for(side_.peer);
  std::size_t asked_ = 0;
};

void measure(Side& side) {
  const heddle::EndpointInfo& info = side.peer.info();
  std::printf("%s, %s%s\n", info.provider.c_str(), info.path.c_str(),
              info.emulated ? ". The device is emulated, so these times mean nothing" : "");
  std::printf("%8s %10s %22s   %s\n", "bytes", "slice, us", "expose and revoke, us", "ratio (least to most)");
  Client client(side);
  for (const std::size_t size : sizes) {
    std::array<double, rounds> sliced{};
    std::array<double, rounds> exposed{};
    std::array<double, rounds> ratios{};
    for (std::size_t i = 0; i < rounds; ++i) {
      sliced[i] = client.round(size, false);
      exposed[i] = client.round(size, true);
      ratios[i] = exposed[i] / sliced[i];
    }
    for (auto* series : {&sliced, &exposed, &ratios}) std::ranges::sort(*series);
    std::printf("%8zu %10.1f %22.1f   %.2f (%.2f to %.2f)\n", size, sliced[rounds / 2], exposed[rounds / 2],
                ratios[rounds / 2], ratios.front(), ratios.back());
  }
}

}  // namespace

int main(int argc, char** argv) try {
  require(argc == 2, "usage: request-cost PROVIDER");
  heddle::bench::run_pair(heddle::Settings().set("provider", argv[1]), serve, measure);
} catch (const std::exception& error) {
  std::fprintf(stderr, "request-cost: %s\n", error.what());
  return 1;
}
