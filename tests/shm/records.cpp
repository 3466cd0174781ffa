// The provider's own table, with no core: what is injected arrives whole, once and in order.
#include <algorithm>
#include <cstring>
#include <deque>
#include <memory>
#include <random>

#include "layout.hpp"
#include "shm/rig.hpp"

namespace heddle::test {
namespace {

/// A transport with the least ring, and a connection to itself.
class Loop {
 public:
  static constexpr std::size_t longest_payload = shm::least_ring / 4;

  Loop() {
    const heddle_open_params params{.size = sizeof params, .host = &host};
    heddle_capabilities capabilities{.size = sizeof capabilities};
    heddle_transport* opened = nullptr;
    heddle_error error{};
    REQUIRE(calls_.open(&params, &opened, &capabilities, &error) == HEDDLE_OK);
    transport_.reset(opened);

    std::array<heddle_connection*, 2> ends{};
    std::array<heddle_address, 2> addresses{};
    for (const std::uint32_t dialler : {1, 0}) {
      const heddle_connection_params end{.size = sizeof end, .dialler = dialler};
      REQUIRE(calls_.create_connection(opened, &end, &ends[dialler], &addresses[dialler], &error) == HEDDLE_OK);
    }
    for (const int dialler : {0, 1})
      REQUIRE(calls_.connect(ends[dialler], &addresses[1 - dialler], &error) == HEDDLE_OK);
    sender_ = ends[1];
    poll();
  }

  /// In two parts, of which the first has `split` bytes, or else in one. False if the ring is full.
  bool inject(Bytes payload, std::optional<std::size_t> split) {
    const heddle_header header{++sent_, payload.size()};
    const std::byte* const data = payload.data();
    const heddle_result result =
        split ? calls_.inject_pair(sender_, header, data, *split, data + *split, payload.size() - *split)
              : calls_.inject(sender_, header, data, payload.size(), 0);
    REQUIRE(result != HEDDLE_FAILED);
    if (result == HEDDLE_OK) expected_.emplace_back(header, payload);
    return result == HEDDLE_OK;
  }

  /// Checks each message against what was injected.
  std::size_t poll() {
    std::array<heddle_event, 8> events{};
    const std::size_t count = calls_.poll(transport_.get(), events.data(), events.size());
    for (const heddle_event& event : std::span(events).first(count)) {
      REQUIRE(event.kind != HEDDLE_EVENT_FAILED);
      if (event.kind != HEDDLE_EVENT_MESSAGE) continue;
      REQUIRE(!expected_.empty());
      const auto [header, payload] = expected_.front();
      expected_.pop_front();
      const Bytes message(static_cast<const std::byte*>(event.data), event.length);
      REQUIRE(message.size() == sizeof header + payload.size());
      REQUIRE(std::memcmp(message.data(), &header, sizeof header) == 0);
      REQUIRE(std::memcmp(message.data() + sizeof header, payload.data(), payload.size()) == 0);
    }
    return count;
  }

  void drain() {
    for (std::size_t polls = expected_.size() + 8; polls > 0 && poll() != 0;) --polls;
    REQUIRE(expected_.empty());
  }

 private:
  static const char* setting(const heddle_host* /*host*/, const char* key) {
    return std::string_view(key) == "shm.ring_size" ? "65536" : "off";
  }
  static constexpr heddle_host host{.size = sizeof(heddle_host), .setting = setting};

  const heddle_provider& calls_ = *heddle_provider_table();
  std::unique_ptr<heddle_transport, void (*)(heddle_transport*)> transport_{nullptr, calls_.close};
  heddle_connection* sender_ = nullptr;
  std::uint64_t sent_ = 0;
  std::deque<std::pair<heddle_header, Bytes>> expected_;
};

}  // namespace

TEST_CASE("a payload in two parts arrives as one, wherever it is split") {
  Loop loop;
  Buffer source(Loop::longest_payload + 512, 1);
  const auto try_split = [&](std::size_t size, std::size_t split) {
    REQUIRE(loop.inject(source.bytes().subspan((size + split) % 512, size), split));
    loop.drain();
  };
  for (std::size_t size = 0; size <= 400; ++size) {
    for (std::size_t split = 0; split <= size; ++split) try_split(size, split);
  }
  for (const std::size_t size : {std::size_t{4095}, std::size_t{4200}, Loop::longest_payload}) {
    for (const std::size_t part : {0, 1, 32, 64, 65, 2000}) {
      try_split(size, part);
      try_split(size, size - part);
    }
  }
}

TEST_CASE("what an old payload has left in the ring never passes for a record, and an empty ring refuses nothing") {
  Loop loop;
  const std::vector<std::uint64_t> stamps(Loop::longest_payload / 8, shm::stamp_of(shm::Kind::message, 0));
  std::minstd_rand random(1);
  for (int round = 0; round < 3000; ++round) {
    const auto inject = [&] {
      const std::size_t size = random() % (Loop::longest_payload + 1) >> random() % 10;
      return loop.inject(std::as_bytes(std::span(stamps)).first(size), std::nullopt);
    };
    REQUIRE(inject());
    for (std::size_t more = random() % 60; more > 0 && inject(); --more) {
      if (random() % 16 == 0) loop.poll();
    }
    loop.drain();
  }
}

TEST_CASE("a ring that is full of long messages still takes short ones") {
  Loop loop;
  Buffer source(1000, 1);
  std::size_t taken = 0;
  while (taken < shm::least_ring && loop.inject(source.bytes(), std::nullopt)) taken += source.bytes().size();
  REQUIRE(taken < shm::least_ring);
  for (int i = 0; i < 200; ++i) REQUIRE(loop.inject(source.bytes().first(24), std::nullopt));
  loop.drain();
}

}  // namespace heddle::test
