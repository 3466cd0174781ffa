// Prints the bytes that two real endpoints exchange: each kind of frame and message, the stamp, and a key.
//
// ".." stands for a byte that is the sender's own choice: a token, a secret, a request's id, credits, or prose. Within
// a step, secrets and ids are numbered as they first appear, as in "#1", to show which word repeats which.
#include <unistd.h>

#include <map>

#include "fuzz/stage.hpp"
#include "hex.hpp"
#include "link/credits.hpp"
#include "wire/frame.hpp"

extern "C" int gethostname(char* name, std::size_t size) noexcept { return std::snprintf(name, size, "host") < 0; }

namespace heddle::baseline {
namespace {

using fuzz::insist;
using fuzz::Packet;

// The mock provider's traits.
constexpr std::uint8_t one_sided = 1;
constexpr std::uint8_t abortable = 2;
constexpr std::uint8_t revokes = 16;
constexpr std::uint8_t atomics = 32;

void blank(std::string& text, std::size_t first, std::size_t count) {
  for (std::size_t at = first; at < first + count && 3 * at < text.size(); ++at) text.replace(3 * at + 1, 2, "..");
}

// The numbers in these two are written out, so that they do not move with the format.
std::string frame_text(const Packet& frame) {
  std::string text = hex(frame);
  const auto kind = static_cast<int>(frame.at(6));
  if (kind == 2) blank(text, 46, 4);
  if (kind == 3) blank(text, 44, 4);
  if (kind == 4 || kind == 6) {
    const std::size_t length = *detail::wire::read<std::uint32_t>(std::span(frame).subspan(16));
    insist(frame.size() >= 20 + length, "the frame holds its reason");
    blank(text, 8, 4);
    text.replace(std::size_t{3} * 16, 3 * (4 + length), " and a text");
  }
  if (kind == 7) blank(text, 12, 1);
  return text;
}

std::string message_text(Packet message, std::map<std::uint64_t, std::size_t>& numbers) {
  // By kind, the offsets of the words that name a request or a region.
  static const std::multimap<int, std::size_t> chosen = {
      {1, 16}, {2, 8},   {2, 16}, {3, 8},  {4, 8},  {6, 8},  {7, 8},  {7, 16}, {8, 8},  {9, 8},  {12, 20}, {13, 8},
      {14, 8}, {14, 16}, {15, 8}, {16, 8}, {17, 8}, {18, 8}, {19, 8}, {20, 8}, {21, 8}, {22, 8}, {23, 8},  {25, 8}};
  message.at(0) &= std::byte{0x3f};
  std::string text = hex(std::span(message).first(std::min<std::size_t>(message.size(), 64)));
  blank(text, 1, 7);
  const auto [first, last] = chosen.equal_range(static_cast<int>(message[0]));
  for (auto each = first; each != last; ++each) {
    const std::uint64_t word = *detail::wire::read<std::uint64_t>(std::span(message).subspan(each->second));
    blank(text, each->second, 8);
    text.replace(3 * each->second + 1, 2, fmt::format("#{}", numbers.emplace(word, numbers.size() + 1).first->second));
  }
  return message.size() > 64 ? text + " of " + std::to_string(message.size()) + " bytes" : text;
}

class Recording {
 public:
  explicit Recording(std::uint8_t traits) : stage(traits) {}

  /// Runs until the operations have ended, and prints what each side has sent meanwhile.
  template <class... Operations>
  void step(const std::string& name, const Operations&... operations) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
    numbers_.clear();
    for (int after = 0; after < 8; after += (operations.ready() && ...) ? 1 : 0) {
      insist(std::chrono::steady_clock::now() < deadline, "each step ends");
      pass_on();
    }
    for (auto& [who, lines] : std::exchange(sent_, {})) {
      for (std::size_t i = 0; i < lines.size(); ++i) {
        show(fmt::format("{}, {} {} of {}", name, who, i + 1, lines.size()), lines[i]);
      }
    }
    const std::array codes{operations.status().code()...};
    for (const Code code : codes) insist(code == expected, "each operation ends as expected");
  }

  std::array<Endpoint, 2> connect(const std::string& name) {
    step(name, stage.dialled, stage.accepted);
    return {stage.dialled.get(), stage.accepted.get()};
  }

  fuzz::Stage stage;
  Code expected = Code::ok;
  bool spoils_proposal = false;
  std::string credit;  ///< Kept apart, since a side may send these whenever it likes.

 private:
  void pass_on() {
    stage.relay->collect();
    for (const std::size_t side : {0, 1}) {
      for (Packet& frame : std::exchange(stage.relay->ends[side].frames, {})) {
        sent_[side == 0 ? "dialler's frame" : "listener's frame"].push_back(frame_text(frame));
        if (frame.at(6) == std::byte{2} && std::exchange(spoils_proposal, false)) frame.at(20) = std::byte{'x'};
        stage.relay->ends[1 - side].write(frame);
      }
    }
    for (std::size_t from = 0; from < stage.fabric.links.size(); ++from) {
      fuzz::Link& link = stage.fabric.links[from];
      for (std::size_t left = link.work.size(); left > 0; --left) link.complete_one();
      for (Packet& message : std::exchange(link.outbox, {})) {
        const std::string text = message_text(message, numbers_);
        const char* who = from == 0 ? "dialler's message" : "listener's message";
        (text.starts_with(" 05") ? credit : sent_[who].emplace_back()) = text;
        stage.deliver(from, std::move(message));
      }
    }
    stage.turn();
  }

  std::map<std::string, std::vector<std::string>> sent_;
  std::map<std::uint64_t, std::size_t> numbers_;
};

const Bytes four = std::as_bytes(std::span("data", 4));
const Packet lengthy(600, std::byte{0xdd});

void show_messages(Recording& run, Endpoint& near, Endpoint& far) {
  Packet in(lengthy.size());
  run.step("short send", near.send(0x1112131415161718, four), far.recv(any_tag, in));
  run.step("long send", near.send(0x21, lengthy), far.recv(any_tag, in));

  Operation<Received> taken;
  run.stage.worker.set_handler(0x3132, [&](Message message) { taken = message.receive_into(in); });
  run.stage.worker.set_handler(0x41, [](Message message) { message.refuse(); });
  run.step("short active message", near.send_active(0x3132, four, four.first(2)));
  run.step("long active message", near.send_active(0x3132, four, lengthy));
  run.expected = Code::refused;
  run.step("refused active message", near.send_active(0x41, four, lengthy));
  run.expected = Code::ok;
}

void show_emulated_transfers(Recording& run, Endpoint& near, Endpoint& far) {
  Packet memory(64);
  Packet in(4);
  Region region = run.stage.worker.expose(memory, Access::read_write);
  const Key key = region.key_for(far);
  run.step("put", near.put(four, key, 0x18));
  run.step("put with a notification", near.put(four, key, 0x20, {.notify = 0x51}), far.recv(any_tag, in));
  run.step("get", near.get(in, key, 0x18));
  run.step("fetch_add", near.fetch_add(key, 0x18, 0x61));
  run.step("swap", near.swap(key, 0x18, 0x62));
  run.step("compare_swap", near.compare_swap(key, 0x18, 0x62, 0x63));
  run.step("flush", near.flush());
  run.step("revoke", region.revoke());
  (void)run.stage.worker.expose(memory, Access::read).key_for(far);
  run.step("destroyed region", near.flush());
}

template <class T>
Operation<T> cancelled(Operation<T> operation) {
  operation.cancel();
  return operation;
}

void show_giving_up(Recording& run, Endpoint& near, Endpoint& far) {
  Packet in(lengthy.size());
  Region region = run.stage.worker.expose(Bytes(lengthy));
  auto send = near.send(0x81, lengthy);
  run.step("offer", far.probe(0x81));
  auto receive = far.recv(0x81, in);
  run.stage.turn();  // which sends its `ask`
  run.expected = Code::cancelled;
  run.step("send and receive that are both cancelled", cancelled(std::move(send)), cancelled(std::move(receive)));
  run.step("cancelled send", cancelled(near.send(0x82, lengthy)));
  run.step("cancelled get", cancelled(near.get(in, region.key_for(far))));
  run.expected = Code::ok;
}

void show_messages_only() {
  Recording run(abortable);
  auto [near, far] = run.connect("handshake");
  show_messages(run, near, far);
  show_emulated_transfers(run, near, far);
  show("credit message", run.credit);
  run.step("close", near.close(), far.closed());
}

void show_letting_go() {
  Recording run(abortable);
  auto [near, far] = run.connect("another handshake");
  show_giving_up(run, near, far);
}

void show_one_sided() {
  Recording run(abortable | one_sided);
  auto [near, far] = run.connect("one-sided handshake");
  const Packet out(2000);
  Packet in(out.size());
  run.step("pulled send", near.send(0x71, out), far.recv(any_tag, in));
  const SendOptions marked{.immediate = 0x91929394};
  run.step("pulled send with an immediate", near.send(0x72, out, marked), far.recv(any_tag, in));
  run.step("short send with an immediate", near.send(0x73, four, marked), far.recv(any_tag, in));
}

void show_refusals() {
  Recording run(abortable | one_sided | revokes | atomics);
  run.spoils_proposal = true;
  auto [near, far] = run.connect("declined handshake");
  near.abort();
  run.expected = Code::peer_lost;
  run.step("abort", far.closed());
}

void show_the_rest() {
  show("kinds that ask for all credit, and return it",
       hex_of(detail::wire::Kind::settle) + hex_of(detail::wire::Kind::settled));
  show("frame that sends a dialler away", hex(detail::Frame::encode(detail::FrameKind::again, std::string("why"))));
  show("frame that has a dialler wait", hex(detail::Frame::encode(detail::FrameKind::full, std::string("why"))));
  show("frame that leaves a busy peer",
       hex(detail::Frame::encode(detail::FrameKind::left, std::uint64_t{7}, std::uint64_t{5}, std::string("why"))));
  show("frame that counts the messages sent",
       hex(detail::Frame::encode(detail::FrameKind::sent, std::uint64_t{7}, std::uint8_t{1})));
  std::printf("longest frame body: %zu\nlongest greeting: %zu\n", detail::max_frame_body, detail::max_greeting);

  detail::Credits credits({.slots = 8, .bytes = 4096}, {.slots = 8, .bytes = 4096}, 0, 0);
  for (int i = 0; i < 2; ++i) credits.spend(0);
  for (std::uint64_t number = 0; number < 7; ++number) (void)credits.accept(number << 48);
  credits.owe(0x11223344);
  show("stamp of message 2, a get that returns 7 slots and 0x11223344 bytes",
       hex_of(credits.stamp(detail::wire::Kind::get)));

  show("key", hex(Key({.address = 0x1112131415161718,
                       .length = 0x2122232425262728,
                       .secret = 0x3132333435363738,
                       .region = 0x4142434445464748,
                       .connection = 0x51525354,
                       .access = 3,
                       .skew = 5,
                       .device_atomics = 1})
                      .serialize()));
}

}  // namespace
}  // namespace heddle::baseline

int main() {
  heddle::baseline::show_messages_only();
  heddle::baseline::show_letting_go();
  heddle::baseline::show_one_sided();
  heddle::baseline::show_refusals();
  heddle::baseline::show_the_rest();
}
