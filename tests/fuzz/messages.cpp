// The messages of the data path. Two real ends post operations, and the script decides what becomes of each message:
// it arrives, is spoiled, lost or repeated, or one is forged. So nonsense meets requests at every step of their lives.
// With HEDDLE_FUZZ_RAILS the ends are bonded, so the same befalls their notes, and a link that fails is replaced.
#include "fuzz/traffic.hpp"

namespace heddle::fuzz {
namespace {

void meddle_with_messages(Script& script, Stage& stage, std::size_t side) {
  std::deque<Packet>& outbox = stage.fabric.links[side].outbox;
  const std::size_t action = script.below(8);
  if (action == 0) {
    // Any kind, with a body of whole words, and no credits.
    Packet& forged = outbox.emplace_front(16 + 8 * script.below(8));
    const bool is_note = stage.fabric.has_rails && script.flip();
    forged[0] = static_cast<std::byte>(is_note ? 63 : script.below(64));
    if (is_note) forged[1] = static_cast<std::byte>(script.below(8));
  }
  if (outbox.empty()) return;
  if (action <= 3) script.spoil(outbox.front());
  if (action <= 1) return;
  script.overhear(outbox.front());
  if (action != 4) stage.deliver(side, outbox.front());
  if (action != 5) outbox.pop_front();
}

void upset_provider(Script& script, Fabric& fabric, Link& link) {
  switch (script.below(4)) {
    case 0: fabric.full_posts = script.below(4); return;
    case 1: fabric.refuses_registration = script.flip(); return;
    case 2: return link.fail(HEDDLE_CAUSE_PEER_LOST);
    default: return link.receive(script.bytes(script.below(64)));
  }
}

void fuzz_messages(Script& script) {
  Stage stage(script.number<std::uint8_t>(), {}, HEDDLE_FUZZ_RAILS);
  Traffic traffic(script, stage);
  while (!script.is_done()) {
    const std::size_t choice = script.below(16);
    const std::size_t side = choice % 2;
    const std::size_t count = stage.fabric.links.size();
    const std::size_t link = stage.fabric.has_rails ? count - 1 - script.below(std::min<std::size_t>(count, 8)) : side;
    switch (choice / 2) {
      case 0: stage.run_honestly(); break;
      case 1: stage.fabric.links[link].complete_one(); break;
      case 2: upset_provider(script, stage.fabric, stage.fabric.links[link]); break;
      case 3:
      case 4: meddle_with_messages(script, stage, link); break;
      default: traffic.act(side);
    }
    stage.worker.progress();
    traffic.reap();
  }
  for (int turn = 0; turn < 4; ++turn) stage.run_honestly();
  traffic.finish();
}

}  // namespace
}  // namespace heddle::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  heddle::fuzz::Script script(data, size);
  heddle::fuzz::fuzz_messages(script);
  return 0;
}
