// A connection's life, and what its exchanges share.
#include "faults/chaos/partner.hpp"

#include <algorithm>

namespace heddle::test::chaos {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t quarantine_pattern = 1;

}  // namespace

Partner::Partner(Worker& worker, Endpoint peer, std::uint32_t serial, bool is_server)
    : worker_(worker),
      peer_(std::move(peer)),
      serial_(serial),
      is_server_(is_server),
      life_(board().lives.at(serial)),
      dice_(board().seed, make_tag(Topic::never, is_server, 0, 0)),
      tracker_(serial) {
  const MutableBytes slot_bytes = std::as_writable_bytes(std::span(exposed_.slots));
  regions_ = {worker.expose(std::as_writable_bytes(std::span(exposed_.words)), Access::read_write,
                            {.device_atomics = dice_.one_in(2)}),
              worker.expose(slot_bytes, Access::read_write), worker.expose(slot_bytes, Access::read_write)};
  live();
  trade_keys();
  for (int i = 0; i < 3; ++i) receive_stream();
  receive_loose();
  check_landings();
  hear_farewell();
}

Errand Partner::live() {
  const Tracked closed = tracker_.track(Deed::close, peer_.closed());
  ended_well_ = co_await closed;
  has_ended_ = true;
  for (Region& region : regions_) {
    const Tracked revoke = tracker_.track(Deed::revoke, region.revoke());
    const bool is_revoked = co_await revoke;
    expect(is_revoked, "a revoke failed");
  }
}

Errand Partner::trade_keys() {
  std::array<Key::Serialized, region_count> own{};
  std::array<Key::Serialized, region_count> theirs{};
  try {
    for (std::size_t i = 0; i < own.size(); ++i) own.at(i) = regions_.at(i).key_for(peer_).serialize();
  } catch (const Error& error) {
    tracker_.judge(Deed::send, error.status(), 0);
    co_return;
  }
  const Tag tag = tag_of(Topic::keys);
  const Tracked send = tracker_.track(Deed::send, peer_.send(tag, std::as_bytes(std::span(own))));
  const Tracked receive = tracker_.track(Deed::receive, peer_.recv(tag, std::as_writable_bytes(std::span(theirs))));
  if (co_await receive) std::ranges::transform(theirs, keys_.emplace().begin(), Key::parse);
  (void)co_await send;
}

Errand Partner::hear_farewell() {
  Tag sum = 0;
  const MutableBytes bytes = std::as_writable_bytes(std::span(&sum, 1));
  const Tracked receive = tracker_.track(Deed::receive, peer_.recv(tag_of(Topic::farewell), bytes));
  if (co_await receive) peer_sent_ = sum;
}

Errand Partner::say_farewell() {
  has_said_farewell_ = true;
  const Tag sum = sent_;
  const Tracked send =
      tracker_.track(Deed::send, peer_.send(tag_of(Topic::farewell), std::as_bytes(std::span(&sum, 1))));
  (void)co_await send;
}

bool Partner::step() {
  if (!keys_ || has_ended_ || is_closing_) return false;
  if (!board().is_draining) {
    const auto free = std::ranges::find(lanes_, false, &Lane::is_busy);
    if (free != lanes_.end()) start_exchange(static_cast<unsigned>(free - lanes_.begin()));
    return free != lanes_.end();
  }
  if (std::ranges::any_of(lanes_, &Lane::is_busy) || replies_owed_ != 0) return false;
  if (!has_said_farewell_) {
    say_farewell();
    return true;
  }
  // The client closes in odd lives, and the server in even ones.
  is_closing_ = peer_sent_ && is_server_ == (serial_ % 2 == 0);
  if (is_closing_) tracker_.track(Deed::close, peer_.close());
  return is_closing_;
}

void Partner::start_exchange(unsigned lane) {
  switch (dice_.below(12)) {
    case 0:
    case 1: send_tagged(lane, Topic::stream); break;
    case 2: send_tagged(lane, Topic::loose); break;
    case 3:
    case 4:
    case 5: send_active(lane); break;
    case 6: cancel_receive(lane); break;
    case 7: change_word(lane); break;
    case 8: add_at_once(lane); break;
    default: put_and_get(lane);
  }
}

void Partner::retire() {
  for (const Buffer& buffer : quarantined_) {
    expect(buffer.fault(quarantine_pattern).empty(), "a buffer was written after its operation had failed");
  }
  if (ended_well_) expect(peer_sent_ == received_, "the messages that were received are not those that were sent");
  // What a dead peer has left stays until it is received.
  while (peer_.probe(any_tag).result().sender != 0) {
    expect(!ended_well_, "a message was left over");
    expect(peer_.recv(any_tag, {}).ready(), "a message that a probe found could not be discarded");
  }
}

Tag Partner::make_tag(Topic topic, bool from_server, unsigned lane, std::uint32_t number) const {
  return tag_of(topic) | Tag{serial_} << 40 | Tag{from_server} << 39 | Tag{lane} << 36 | number;
}

/// Each power of two is as likely as the next, and so are their neighbours.
std::size_t Partner::draw_size(Dice& dice, std::size_t most) {
  const std::size_t power = std::size_t{1} << dice.below(dice.one_in(8) ? 22 : 18);
  return std::min(dice.one_in(4) ? power + dice.below(3) - 1 : power + dice.below(power), most);
}

/// Some of the pieces may be empty.
std::vector<MutableBytes> Partner::split(MutableBytes whole, std::size_t most_pieces) {
  std::vector<std::size_t> ends(dice_.below(most_pieces));
  for (std::size_t& end : ends) end = dice_.below(whole.size() + 1);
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
Tracked Partner::pause() {
  const Options options{.timeout = std::chrono::microseconds(dice_.below(2000))};
  return tracker_.track(Deed::receive, worker_.recv(tag_of(Topic::never), {}, options), may_be(Code::timed_out));
}

Partner::Hazard Partner::draw_hazard() {
  if (life_.is_reckless && dice_.one_in(40)) {
    ++life_.risks;
    return {.timeout = std::chrono::microseconds(dice_.below(3000)), .is_risky = true};
  }
  return {.timeout = dice_.one_in(4) ? 10min : no_timeout, .cancels = dice_.one_in(6)};
}

void Partner::note_ending(const Hazard& hazard, Code code) {
  if (hazard.is_risky && code == Code::ok) --life_.risks;
}

void Partner::quarantine(Buffer buffer) {
  fill(quarantined_.emplace_back(std::move(buffer)).bytes(), quarantine_pattern);
}

void Partner::check_bytes(const std::string& fault, Tag tag) const {
  if (fault.empty()) return;
  fail_run(fault + ", for client " + std::to_string(serial_) + (life_.is_killed ? ", killed" : "") + ", topic " +
           std::to_string(tag >> 60));
}

}  // namespace heddle::test::chaos
