// Scatter and gather lists, and batches.
#include <algorithm>
#include <random>

#include "conformance/side.hpp"

namespace heddle::test {
namespace {

/// A buffer in pieces of random sizes, empty ones with a null pointer among them, that lie in memory last first.
class Jumble {
 public:
  Jumble(std::size_t size, std::uint64_t seed) : storage_(size) {
    std::mt19937_64 random(seed);
    for (MutableBytes rest = storage_.bytes(); !rest.empty(); rest = rest.first(rest.size() - pieces_.back().size())) {
      if (random() % 3 == 0) pieces_.emplace_back();
      const std::size_t most = random() % 2 ? 9 : size / 3 + 1;
      pieces_.push_back(rest.last(std::min<std::size_t>(rest.size(), 1 + random() % most)));
    }
    pieces_.emplace_back();
    views_.assign(pieces_.begin(), pieces_.end());
  }

  [[nodiscard]] Gather gather(std::uint64_t seed) {
    Buffer whole(storage_.bytes().size(), seed);
    for (Bytes rest = whole.bytes(); const MutableBytes piece : pieces_) {
      overwrite(piece, rest.first(piece.size()));
      rest = rest.subspan(piece.size());
    }
    return Gather(views_);
  }
  [[nodiscard]] Scatter scatter() const { return Scatter(pieces_); }
  [[nodiscard]] bool holds(std::uint64_t seed) const {
    std::vector<std::byte> whole;
    for (const Bytes piece : views_) std::ranges::copy(contents(piece), std::back_inserter(whole));
    return has_pattern(whole, seed);
  }

 private:
  Buffer storage_;
  std::vector<MutableBytes> pieces_;
  std::vector<Bytes> views_;
};

constexpr std::array<std::size_t, 6> list_sizes = {0, 1, 40, 3000, 70'000, large};

void exchange_lists(Side& side) {
  Window window(side, large + 5);
  for (const std::size_t size : list_sizes) {
    CAPTURE(size);
    Jumble out(size, size);
    Jumble in(size, ~size);
    Buffer flat(size);
    std::vector<Operation<>> sends;
    sends.push_back(side.peer.send(1, out.gather(size)));
    CHECK(side.peer.recv(1, flat.bytes()).get().length == size);
    CHECK(flat.fault(size) == "");
    sends.push_back(side.peer.send(2, flat.bytes()));
    CHECK(side.worker->recv(2, in.scatter()).get().length == size);
    CHECK(in.holds(size));
    finish_all(sends);

    CHECK(side.peer.put(out.gather(size + 1), window.key, 5).wait() == Code::ok);
    CHECK(side.peer.flush().wait() == Code::ok);
    CHECK(side.peer.get(in.scatter(), window.key, 5).wait() == Code::ok);
    CHECK(in.holds(size + 1));
    side.sync();
    CHECK(window.memory.fault(size + 1, 5, size) == "");
    side.sync();
  }
}

/// Thousands of pieces, of every protocol's size, to two regions in turn.
void exchange_batches(Side& side) {
  constexpr std::size_t size = 300'000;
  std::array<Window, 2> windows = {Window(side, size), Window(side, size)};
  std::array<Buffer, 2> out = {Buffer(size, 1), Buffer(size, 2)};
  std::array<Buffer, 2> in = {Buffer(size), Buffer(size)};
  std::vector<Put> puts;
  std::vector<Get> gets;
  for (std::size_t offset = 0, i = 0; offset < size; ++i) {
    const std::size_t usual = i % 200 == 7 ? 5000 : i % 24;
    const std::size_t length = i == 1000 ? size - offset : usual;
    for (std::size_t which : {0, 1}) {
      puts.push_back({out[which].bytes().subspan(offset, length), windows[which].key, offset});
      gets.push_back({in[which].bytes().subspan(offset, length), windows[which].key.slice(offset, length)});
    }
    offset += length;
  }
  if (!side.is_server) {
    auto batch = side.peer.put_batch(std::exchange(puts, {}), {.notify = 9});
    CHECK(side.peer.counters().backlog <= 2);
    CHECK(batch.wait() == Code::ok);
    CHECK(side.peer.recv(10, {}).wait() == Code::ok);
    CHECK(side.peer.get_batch(gets).wait() == Code::ok);
  } else {
    CHECK(side.peer.recv(9, {}).wait() == Code::ok);
    CHECK(side.peer.send(10, {}).wait() == Code::ok);
  }
  for (std::size_t which : {0, 1}) CHECK((side.is_server ? windows[which].memory : in[which]).fault(which + 1) == "");
  side.sync();
}

}  // namespace

TEST_CASE("T2: lists with empty pieces are sent, received into, put and got, and pair with plain buffers") {
  run_both(exchange_lists);
}

TEST_CASE("a batch of thousands of transfers crosses regions under one handle") {
  run_both(exchange_batches, {{"protocol.backlog", "4"}});
}

TEST_CASE("without one-sided access, messages carry lists and batches") {
  run_both(
      [](Side& side) {
        exchange_lists(side);
        exchange_batches(side);
      },
      {{"protocol.one_sided", "false"}});
}

TEST_CASE("a batch or list that oversteps a key, or is too long, does nothing, and a short list truncates") {
  run_both([](Side& side) {
    Window window(side, 100);
    Buffer data(101, 1);
    const std::array puts = {Put{data.bytes().first(50), window.key}, Put{data.bytes().first(50), window.key, 51}};
    const Status denial = side.peer.put_batch(puts).status();
    CHECK(denial == Code::access_denied);
    CHECK(denial == Mentions{"item 1 of the batch: cannot put 50 bytes at offset 51: the key covers 100"});
    const std::array<Bytes, 2> halves = {data.bytes().first(50), data.bytes().last(51)};
    CHECK(side.peer.put(Gather(halves), window.key).status() == Mentions{"101 bytes"});
    const std::vector<Bytes> too_many(max_pieces + 1);
    CHECK(side.peer.send(1, Gather(too_many)).status() == Mentions{"limit is 1048576"});
    CHECK(side.peer.put_batch({}).status() == Code::ok);

    Jumble in(60, 1);
    auto send = side.peer.send(1, Gather(halves));
    auto receive = side.peer.recv(1, in.scatter());
    CHECK(receive.wait() == Code::truncated);
    CHECK(receive.result().length == 101);
    CHECK(in.holds(1));
    CHECK(side.peer.flush().wait() == Code::ok);
    side.sync();
    CHECK(window.memory.is_blank());
  });
}

}  // namespace heddle::test
