#include "faults/chaos/side.hpp"

#include <algorithm>

namespace heddle::test::chaos {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t quarantine_pattern = 1;

}  // namespace

std::size_t draw_size(Dice& dice, std::size_t most) {
  const std::size_t power = std::size_t{1} << dice.below(dice.one_in(8) ? 22 : 18);
  return std::min(dice.one_in(4) ? power + dice.below(3) - 1 : power + dice.below(power), most);
}

Side::Side(Worker& owner, Endpoint endpoint, std::uint32_t number, bool serves)
    : worker(owner),
      peer(std::move(endpoint)),
      serial(number),
      is_server(serves),
      life(board().lives.at(serial)),
      dice(board().seed, make_tag(Topic::never, is_server, 0, 0)),
      tracker(serial) {}

Tag Side::make_tag(Topic topic, bool from_server, unsigned lane, std::uint32_t number) const {
  return tag_of(topic) | Tag{serial} << 40 | Tag{from_server} << 39 | Tag{lane} << 36 | number;
}

/// Some of the pieces may be empty.
std::vector<MutableBytes> Side::split(MutableBytes whole, std::size_t most_pieces) {
  std::vector<std::size_t> ends(dice.below(most_pieces));
  for (std::size_t& end : ends) end = dice.below(whole.size() + 1);
  ends.push_back(whole.size());
  std::ranges::sort(ends);
  std::vector<MutableBytes> pieces;
  pieces.reserve(ends.size());
  for (std::size_t start = 0; const std::size_t end : ends) {
    pieces.push_back(whole.subspan(start, end - start));
    start = end;
  }
  return pieces;
}

/// A receive that nothing matches, and so a deadline that must fire and harm nothing.
Tracked Side::pause() {
  const Options options{.timeout = std::chrono::microseconds(dice.below(2000))};
  return tracker.track(Deed::receive, worker.recv(tag_of(Topic::never), {}, options), may_be(Code::timed_out));
}

Hazard Side::draw_hazard() {
  if (life.is_reckless && dice.one_in(40)) {
    ++life.risks;
    return {.timeout = std::chrono::microseconds(dice.below(3000)), .is_risky = true};
  }
  return {.timeout = dice.one_in(4) ? 10min : no_timeout, .cancels = dice.one_in(6)};
}

void Side::note_ending(const Hazard& hazard, Code code) {
  if (hazard.is_risky && code == Code::ok) --life.risks;
  // It may have been carried out in part, so the two sides could no longer agree on what has arrived.
  if (hazard.is_risky && code == Code::timed_out) peer.abort();
}

void Side::quarantine(Buffer buffer) { fill(quarantined_.emplace_back(std::move(buffer)).bytes(), quarantine_pattern); }

void Side::check_quarantine() const {
  for (const Buffer& buffer : quarantined_) {
    expect(buffer.fault(quarantine_pattern).empty(), "a buffer was written after its operation had failed");
  }
}

void Side::check_bytes(const std::string& fault, Tag tag) const {
  if (fault.empty()) return;
  fail_run(fault + ", for client " + std::to_string(serial) + (life.is_killed ? ", killed" : "") + ", topic " +
           std::to_string(tag >> 60));
}

}  // namespace heddle::test::chaos
