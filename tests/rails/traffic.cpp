#include "rails/traffic.hpp"

#include <algorithm>

#include "faults/dice.hpp"
#include "support/buffer.hpp"

namespace heddle::test {
namespace {

constexpr std::size_t longest = 500'000;
constexpr std::size_t window = 4;
constexpr Tag message_tag = 1;
constexpr Tag slots = 4;
// Each of these has a tag for its key, and the next for what comes back.
constexpr Tag slot_tag(Tag slot) { return 100 + 2 * slot; }
constexpr Tag counter_tag(Tag counter) { return 200 + 2 * counter; }

std::size_t any_size(Dice& dice) {
  constexpr std::array<std::size_t, 8> bounds{8, 64, 200, 200, 8000, 8000, 70'000, longest};
  return 1 + dice.below(bounds.at(dice.below(bounds.size())));
}

template <class T>
MutableBytes raw(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

void insist(bool holds, const char* what) {
  if (!holds) throw Error(Code::protocol_error, what);
}

}  // namespace

MixedTraffic::MixedTraffic(BondSide& side, std::uint64_t seed) : side_(side), seed_(seed) {
  const auto run = [&](Task<> task) { tasks_.push_back(start(side.worker, std::move(task))); };
  side.watch = [this] { check(); };
  std::uint64_t* headway = headway_.data();
  run(send_messages(*headway++));
  run(receive_messages());
  for (Tag slot = 0; slot < slots; ++slot) {
    run(write_slot(slot, *headway++));
    run(serve_slot(slot));
  }
  for (const Tag counter : {0, 1}) {
    run(count(counter_tag(counter), *headway++));
    run(serve_counter(counter_tag(counter), counter == 1));
  }
}

MixedTraffic::~MixedTraffic() {
  side_.watch = [] {};
}

void MixedTraffic::check() {
  for (Operation<>& task : tasks_) {
    if (task.ready() && !task.status().ok()) FAIL("side ", side_.number, ": ", task.status(), "\n", side_.log);
  }
}

void MixedTraffic::await_headway() {
  const auto before = headway_;
  side_.until([&] { return std::ranges::equal(headway_, before, std::greater{}); }, "headway");
}

void MixedTraffic::finish() {
  side_.meet();
  is_stopping_ = true;
  side_.until([&] { return std::ranges::all_of(tasks_, &Operation<>::ready); }, "the traffic to end");
  check();
}

/// An empty one is the last.
Task<> MixedTraffic::send_messages(std::uint64_t& headway) {
  Dice dice(seed_, side_.number);
  std::array<Zeros, window> buffers{Zeros(longest), Zeros(longest), Zeros(longest), Zeros(longest)};
  std::array<Operation<>, window> sends;
  for (std::uint64_t number = 0; !is_stopping_ || number < window; ++number, ++headway) {
    if (number >= window) co_await sends.at(number % window);
    const MutableBytes buffer = buffers.at(number % window).bytes().first(any_size(dice));
    fill(buffer, number);
    sends.at(number % window) = side_.peer.send(message_tag, buffer);
  }
  for (Operation<>& send : sends) co_await send;
  co_await side_.peer.send(message_tag, Bytes());
}

Task<> MixedTraffic::receive_messages() {
  Dice dice(seed_, 1 - side_.number);
  const Zeros room(longest);
  const MutableBytes buffer = room.bytes();
  for (std::uint64_t number = 0;; ++number) {
    const Received message = co_await side_.peer.recv(message_tag, buffer);
    if (message.length == 0) break;
    insist(message.length == any_size(dice) && has_pattern(buffer.first(message.length), number),
           "a message is wrong, lost, repeated or out of order");
  }
}

/// In round N the owner fills the slot with pattern 2N, and the writer reads that and puts pattern 2N + 1.
Task<> MixedTraffic::write_slot(Tag slot, std::uint64_t& headway) {
  Dice dice(seed_, 10 + 2 * slot + side_.number);
  Endpoint& peer = side_.peer;
  const Zeros room(longest);
  const MutableBytes buffer = room.bytes();
  for (std::uint64_t round = 0;; ++round, ++headway) {
    Key::Serialized bytes;
    co_await peer.recv(slot_tag(slot), bytes);
    const Key key = Key::parse(bytes);
    const MutableBytes whole = buffer.first(key.size());
    co_await peer.get(whole, key);
    insist(has_pattern(whole, 2 * round), "a get is wrong, or a put has landed late");
    std::uint64_t size = is_stopping_ ? 0 : std::min(any_size(dice), whole.size());
    fill(whole.first(size), 2 * round + 1);
    Operation<> put = peer.put(whole.first(size), key);
    const std::uint64_t way = dice.below(3);
    if (way == 1) co_await put;
    if (way == 2) co_await peer.flush();
    const SendOptions options{.after_prior = way == 0};
    const Status told = co_await peer.send(slot_tag(slot) + 1, raw(size), options).outcome();
    if (way != 1) co_await put;
    // An atomic has failed before it.
    if (told.code() == Code::prior_failed) co_await peer.flush().outcome();
    if (!told.ok()) co_await peer.send(slot_tag(slot) + 1, raw(size));
    if (size == 0) break;
  }
}

/// An odd slot is a new region in each round, and an even one keeps its first key.
Task<> MixedTraffic::serve_slot(Tag slot) {
  Dice dice(seed_, 30 + 2 * slot + side_.number);
  const bool is_lasting = slot % 2 == 0;
  const Zeros room(slot == 0 ? 3000 : longest);
  const MutableBytes memory = room.bytes();
  std::vector<std::byte> expected(memory.size());
  Region region;
  Key key;
  for (std::uint64_t round = 0;; ++round) {
    const MutableBytes part = memory.first(std::min(any_size(dice), memory.size()));
    fill(part, 2 * round);
    if (round == 0 || !is_lasting) {
      region = side_.worker.expose(is_lasting ? memory : part, Access::read_write, {.keys_in_band = !is_lasting});
      key = region.key_for(side_.peer);
    }
    const Key::Serialized bytes = key.slice(0, part.size()).serialize();
    co_await side_.peer.send(slot_tag(slot), bytes);
    std::uint64_t size = 0;
    co_await side_.peer.recv(slot_tag(slot) + 1, raw(size));
    fill(std::span(expected).first(part.size()), 2 * round);
    fill(std::span(expected).first(size), 2 * round + 1);
    insist(are_equal(part, std::span(expected).first(part.size())), "a put is wrong, or had not landed");
    if (!is_lasting) {
      Operation<> ending = dice.one_in(2) ? region.close() : region.revoke();
      co_await ending;
    }
    if (size == 0) break;
  }
}

/// The word grows by one for each success, and by one at most for each failure.
Task<> MixedTraffic::count(Tag tag, std::uint64_t& headway) {
  Key::Serialized bytes;
  co_await side_.peer.recv(tag, bytes);
  const Key key = Key::parse(bytes);
  std::uint64_t least = 0;
  std::uint64_t most = 0;
  while (!is_stopping_) {
    Operation<std::uint64_t> add = side_.peer.fetch_add(key, 0, 1);
    const Status status = co_await add.outcome();
    if (status.ok()) {
      insist(add.get() >= least && add.get() <= most, "an atomic was lost or repeated");
      least = most = add.get() + 1;
      ++headway;
    } else {
      if (!key.has_device_atomics() || status != Mentions{"may or may not"}) throw Error(status);
      ++most;
      ++lost_atomics;
    }
  }
  co_await side_.peer.send(tag + 1, Bytes());
}

Task<> MixedTraffic::serve_counter(Tag tag, bool on_device) {
  std::uint64_t word = 0;
  Region region = side_.worker.expose(raw(word), Access::read_write, {.device_atomics = on_device});
  const Key::Serialized bytes = region.key_for(side_.peer).serialize();
  co_await side_.peer.send(tag, bytes);
  co_await side_.peer.recv(tag + 1, MutableBytes());
}

}  // namespace heddle::test
