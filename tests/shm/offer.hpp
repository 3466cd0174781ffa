// The two ends of handing a segment to the other process.
#pragma once

#include <algorithm>

#include "shm/rig.hpp"

namespace heddle::test {

/// A segment that the peer has mapped.
struct Offered {
  Offered(Side& side, std::size_t size, Access access, bool fills = true)
      : memory(side.context.allocate(size, {.kind = MemoryKind::shared})),
        region(side.worker->expose(memory.bytes(), access)) {
    if (fills) fill(memory.bytes(), 1);
    side.trade_keys(region.key_for(side.peer));
    CHECK(side.peer.flush().wait() == Code::ok);
    side.sync();
  }
  [[nodiscard]] bool is_shared() const {
    const std::vector<Mapped> all = mappings_of("heddle-segment");
    const auto own =
        std::ranges::find(all, memory.bytes().data(), [](const Mapped& each) { return each.bytes.data(); });
    REQUIRE(own != all.end());
    return own->rights == "rw-s";
  }

  Memory memory;
  Region region;
};

inline Key take_offer(Side& side) {
  const Key key = side.trade_keys({});
  side.sync();
  return key;
}

}  // namespace heddle::test
