#include "fuzz/stage.hpp"

#include <chrono>
#include <utility>

namespace heddle::fuzz {

const Context& Stage::context() {
  // Small limits, so that short inputs reach them.
  static const Context shared(Settings()
                                  .set("provider", "mock:a,mock:b")
                                  .set("plugin.path", HEDDLE_MOCK_FOLDER)
                                  .set("log.level", "debug")
                                  .set("worker.mailbox", "4")
                                  .set("protocol.unexpected_budget", "4KiB")
                                  .set("protocol.leftover_budget", "1KiB")
                                  .set("protocol.backlog", "12")
                                  .set("memory.cache", "off")
                                  .set("memory.copy_limit", "1500")
                                  .set("memory.staging_budget", "256KiB")
                                  .set("rails.silence", "5ms"),
                              [](LogLevel, std::string_view) {});
  return shared;
}

Stage::Stage(std::uint8_t traits, const ListenOptions& options, bool with_rails)
    : fabric(traits, with_rails), listener(worker.listen("127.0.0.1:0", options)) {
  (void)worker.descriptor();
}

void Stage::turn() {
  worker.progress();
  // An armed worker does not wait for the next clock tick to look.
  (void)worker.arm();
  worker.progress();
}

void Stage::deliver(std::size_t from, Packet message) {
  // From protocol/credits.hpp.
  constexpr std::size_t number_offset = 6;
  const std::uint16_t number = fabric.has_rails ? 0 : delivered_.at(from)++;
  if (!fabric.has_rails && message.size() >= number_offset + sizeof number)
    std::memcpy(&message[number_offset], &number, sizeof number);
  if (Link* peer = fabric.links[from].peer) peer->receive(message);
}

void Stage::run_honestly() {
  relay ? relay->pass_all() : Relay::turn_calls_away();
  for (std::size_t from = 0; from < fabric.links.size(); ++from) {
    Link& link = fabric.links[from];
    for (std::size_t left = link.work.size(); left > 0; --left) link.complete_one();
    for (Packet& message : std::exchange(link.outbox, {})) deliver(from, std::move(message));
  }
  turn();
}

void Stage::run_until(const std::function<bool()>& done, const char* promise) {
  // Well short of Heddle's own deadlines, which would hide a hang.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
  for (unsigned turns = 0; !done(); ++turns) {
    insist(turns < 1000 || std::chrono::steady_clock::now() < deadline, promise);
    run_honestly();
  }
}

std::array<Endpoint, 2> Stage::connect() {
  run_until([&] { return dialled.ready() && accepted.ready(); }, "an honest handshake ends");
  return {dialled.get(), accepted.get()};
}

}  // namespace heddle::fuzz
