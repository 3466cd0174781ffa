// The control socket, from the first frame to the close. A real dialler and a real listener talk through the relay,
// which spoils, drops, repeats and forges the frames of both.
#include "fuzz/stage.hpp"

namespace heddle::fuzz {
namespace {

/// The header's length is put right, or nearly every change would stop there.
Packet with_true_length(Packet frame) {
  if (frame.size() < Relay::header_size) return frame;
  const auto length = static_cast<std::uint32_t>(frame.size() - Relay::header_size);
  std::memcpy(&frame[Relay::length_offset], &length, sizeof length);
  return frame;
}

void meddle_with_frames(Script& script, Relay& relay, std::vector<Packet>& past) {
  const std::size_t side = script.below(2);
  std::deque<Packet>& frames = relay.ends[side].frames;
  const Relay::End& other = relay.ends[1 - side];
  const std::size_t action = script.below(8);
  if (action == 0) return other.write(script.bytes(script.below(256)));
  if (action == 1) return other.finish_writing();
  if (action == 2 && !past.empty()) return frames.push_front(past[script.below(past.size())]);
  if (frames.empty()) return;
  if (action == 3 || action == 4) return script.spoil(frames.front());
  if (action != 5) other.write(action == 6 ? frames.front() : with_true_length(frames.front()));
  past.push_back(std::move(frames.front()));
  frames.pop_front();
}

void act_on_endpoint(Script& script, Endpoint endpoint) {
  switch (script.below(3)) {
    case 0: return endpoint.send(1, {}).detach();
    case 1: return endpoint.close().detach();
    default: return endpoint.abort();
  }
}

void act_on_link(Script& script, Stage& stage) {
  if (stage.fabric.links.empty()) return;
  const std::size_t index = script.below(stage.fabric.links.size());
  script.flip() ? stage.fabric.links[index].fail(HEDDLE_CAUSE_PEER_LOST) : stage.deliver(index, Packet(16));
}

void fuzz_handshake(Script& script) {
  const auto screen = [](std::string_view, std::string_view greeting) -> std::optional<std::string> {
    return greeting.starts_with('h') ? std::nullopt : std::optional<std::string>(greeting);
  };
  Mailbox taker;
  const auto assign = [&](std::string_view, std::string_view) { return taker; };
  Stage stage(script.number<std::uint8_t>(), {.screen = screen, .assign = assign});
  if (script.flip()) {
    taker = stage.worker.mailbox();
    stage.accepted = stage.worker.accept();
  }
  std::vector<Packet> past;
  while (!script.is_done()) {
    stage.turn();
    stage.relay->collect();
    for (const Relay::End& end : stage.relay->ends) past.insert(past.end(), end.frames.begin(), end.frames.end());
    switch (script.below(8)) {
      case 0:
      case 1: stage.run_honestly(); break;
      case 2: act_on_endpoint(script, (script.flip() ? stage.dialled : stage.accepted).result()); break;
      case 3: act_on_link(script, stage); break;
      default: meddle_with_frames(script, *stage.relay, past);
    }
  }
  stage.run_honestly();
  stage.relay.reset();
  std::array endings{stage.dialled.result().closed(), stage.accepted.result().closed()};
  stage.run_until([&] { return stage.dialled.ready() && endings[0].ready() && endings[1].ready(); },
                  "a connect and a connection end with their control socket");
}

}  // namespace
}  // namespace heddle::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  heddle::fuzz::Script script(data, size);
  heddle::fuzz::fuzz_handshake(script);
  return 0;
}
