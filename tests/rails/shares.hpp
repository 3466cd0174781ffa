// Streams of large transfers, and how their bytes divide.
#pragma once

#include <deque>
#include <map>

#include "rails/side.hpp"
#include "support/buffer.hpp"

namespace heddle::test {

enum class Way { send, put, get };
using Shares = std::map<std::string, std::uint64_t>;

/// Both sides call it. The dialler keeps several transfers under way, and their bytes are checked. Gives what each of
/// this side's rails has counted meanwhile: all of it at the listener for sends, and otherwise at the dialler.
inline Shares stream(BondSide& side, Way way, std::size_t count, std::size_t size = 1'000'003) {
  constexpr std::size_t depth = 4;
  Shares shares;
  for (const RailInfo& rail : side.peer.rails()) shares[rail.device] -= rail.striped_bytes;
  const bool is_source = side.is_dialler() != (way == Way::get);
  Buffer buffer = is_source ? Buffer(size, 7) : Buffer(size);
  Region region = side.worker.expose(buffer.bytes(), Access::read_write);
  Key::Serialized bytes = region.key_for(side.peer).serialize();
  REQUIRE((side.is_dialler() ? side.peer.recv(2, bytes).wait() : side.peer.send(2, bytes).wait()) == Code::ok);
  const Key key = Key::parse(bytes);
  std::deque<Operation<>> posts;
  std::deque<Operation<Received>> receives;
  const auto end_oldest = [](auto& operations) {
    if (operations.empty()) return;
    REQUIRE(operations.front().wait() == Code::ok);
    operations.pop_front();
  };
  for (std::size_t step = 0; step < count + depth; ++step) {
    if (step >= depth) end_oldest(posts), end_oldest(receives);
    if (step >= count) continue;
    if (side.is_dialler()) {
      posts.push_back(way == Way::send  ? side.peer.send(3, buffer.bytes())
                      : way == Way::put ? side.peer.put(buffer.bytes(), key)
                                        : side.peer.get(buffer.bytes(), key));
    } else if (way == Way::send) {
      receives.push_back(side.peer.recv(3, buffer.bytes()));
    }
  }
  REQUIRE(side.peer.flush().wait() == Code::ok);
  side.meet();
  CHECK(buffer.fault(7) == "");
  for (const RailInfo& rail : side.peer.rails()) shares[rail.device] += rail.striped_bytes;
  return shares;
}

inline bool counts(const BondSide& side, Way way) { return side.is_dialler() != (way == Way::send); }

}  // namespace heddle::test
