#include "rpc/storm/board.hpp"

#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <iostream>

namespace heddle::test::storm {
namespace {

constexpr int poison = 0xa7;  // No pattern has its bit 1.

}  // namespace

void fail(const std::string& problem) {
  std::cerr << "FAILED: " << problem << '\n';
  ::_exit(1);
}

Settings settings_from(const char* variable) {
  Settings settings = Settings::load();
  // On a loaded or emulated machine, any peer may be silent for seconds.
  settings.set("close.timeout", "60s").set("connect.timeout", "60s");
  if (!std::getenv("HEDDLE_PEER_GRACE")) settings.set("peer.grace", "60s");
  if (const char* own = std::getenv(variable)) {
    const std::string_view text = own;
    settings.set(text.substr(0, text.find('=')), text.substr(text.find('=') + 1));
  }
  return settings;
}

void Quarantine::add(Block block, std::uint64_t number) {
  if (block.empty()) return;
  std::memset(block.data(), poison, block.size());
  bytes_ += block.size();
  blocks_.emplace_back(std::move(block), number);
  while (bytes_ > 64 << 20 || blocks_.size() > 2000) release_oldest();
}

void Quarantine::release_all() {
  while (!blocks_.empty()) release_oldest();
}

void Quarantine::release_oldest() {
  const auto& [block, number] = blocks_.front();
  if (block[0] != std::byte{poison} || std::memcmp(block.data(), block.data() + 1, block.size() - 1) != 0)
    fail("a buffer of " + std::to_string(block.size()) + " bytes was written late, in call " + std::to_string(number));
  bytes_ -= block.size();
  blocks_.pop_front();
}

}  // namespace heddle::test::storm
