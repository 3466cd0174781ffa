#include "bond/bonded_messages.hpp"

namespace heddle::detail {
namespace {

constexpr std::uint32_t no_lane = UINT32_MAX;
constexpr std::size_t bytes_between_receipts = wire::message_window / 32;

bool is_bulk(wire::Kind kind) noexcept {
  return kind == wire::Kind::put || kind == wire::Kind::data || kind == wire::Kind::got;
}

}  // namespace

BondedMessages::BondedMessages(LaneSet& lanes) noexcept
    : lanes_(lanes), is_striped_(lanes.link.rail().can(HEDDLE_CAP_SOCKET) && !lanes.link.info.one_sided) {}

inline void BondedMessages::note_sent(BondedLane& lane, KeptMessages::Record* record) noexcept {
  ++sent_;
  if (!record || !lanes_.fails_over) return;
  record->lane = lane.serial;
  kept_.keep(*record);
  lanes_.note_post(lane);
}

bool BondedMessages::inject(heddle_header header, Bytes first, Bytes second, std::uint32_t flags) {
  BondedLane& lane = *lanes_.main;
  KeptMessages::Record* record = nullptr;
  if (lanes_.fails_over || !second.empty()) {
    const std::size_t size = first.size() + second.size();
    record = &kept_.prepare(sizeof header + size);
    std::memcpy(record->bytes(), &header, sizeof header);
    std::byte* const body = record->bytes() + sizeof header;
    copy(body, first);
    if (!second.empty()) copy(body + first.size(), second);
    first = {body, size};
  }
  if (lane.calls().inject(lane.connection, header, first.data(), first.size(), flags) != HEDDLE_OK) return false;
  note_sent(lane, record);
  return true;
}

BondedLane& BondedMessages::lane_for(wire::Kind kind, std::size_t length) noexcept {
  const std::size_t threshold = is_bulk(kind) ? wire::long_message : lanes_.link.tuning.stripe_threshold;
  if (!is_striped_ || length < threshold) return *lanes_.main;
  lanes_.note_demand();
  return *lanes_.least_loaded(~LaneSet::Mask{0}, length, Clock::now());
}

void BondedMessages::note_load(BondedLane& lane, std::size_t length) noexcept {
  if (is_striped_ && length >= wire::long_message) lanes_.add_load(lane, length, Clock::now());
}

bool BondedMessages::send(const heddle_work& work) {
  if (is_striped_ && kept_.size() >= wire::message_window) return false;
  const Bytes head(static_cast<const std::byte*>(work.data), work.length);
  const std::size_t length = work.length + work.tail_length;
  KeptMessages::Record* const record = lanes_.fails_over ? &kept_.prepare(length) : nullptr;
  const wire::Kind kind = Credits::kind_of(wire::read_word(head.data()));
  BondedLane& lane = lane_for(kind, length);
  if (lane.calls().send(lane.connection, &work) != HEDDLE_OK) return false;
  // Only a poll can give the buffers back.
  if (record) Body({static_cast<const std::byte*>(work.tail), work.tail_length}, head).copy_to(record->bytes());
  note_sent(lane, record);
  note_load(lane, length);
  // The others count at their receiver, as they would if it pulled them.
  if (is_striped_ && kind == wire::Kind::put && length >= wire::long_message)
    lanes_.ports[lane.port].striped_bytes += length;
  return true;
}

void BondedMessages::on_confirmed(std::uint64_t count) noexcept {
  if (count <= confirmed_) return;
  if (count > sent_) return lanes_.reject("it confirmed messages that were not sent");
  if (lanes_.fails_over) kept_.drop_oldest(count - confirmed_);
  confirmed_ = count;
}

inline void BondedMessages::count_arrival(BondedLane& lane, Bytes message) noexcept {
  ++lanes_.received;
  if (const std::uint32_t slots = Credits::slots_in(wire::read_word(message.data()))) {
    credited_ += slots;
    on_confirmed(credited_);
  }
  if (!is_striped_) return;
  untold_bytes_ += message.size();
  if (untold_bytes_ < bytes_between_receipts) return;
  untold_bytes_ = 0;
  lane.owes_got = true;
  lanes_.schedule();
}

void BondedMessages::on_message(BondedLane& lane, Bytes message) {
  const std::uint64_t stamp = wire::read_word(message.data());
  if (is_striped_ && message.size() >= wire::long_message) {
    lane.long_bytes += message.size();
    lane.owes_got = true;
    lanes_.schedule();
    if (Credits::kind_of(stamp) != wire::Kind::put) lanes_.ports[lane.port].striped_bytes += message.size();
  }
  const auto ahead = static_cast<std::uint16_t>(Credits::number_in(stamp) - lanes_.received);
  if (ahead != 0) [[unlikely]]
    return hold_early(ahead, message);
  lanes_.report(HEDDLE_EVENT_MESSAGE, message.data(), static_cast<std::uint32_t>(message.size()));
  count_arrival(lane, message);
  while (!early_.empty() && early_.begin()->first == lanes_.received) {
    std::vector<std::byte> next = std::move(early_.extract(early_.begin()).mapped());
    early_bytes_ -= next.size();
    const Bytes bytes(next);
    lanes_.report_copy(HEDDLE_EVENT_MESSAGE, std::move(next));
    count_arrival(lane, bytes);
  }
}

/// One that is sent again may have arrived meanwhile, behind one that had not.
void BondedMessages::hold_early(std::uint16_t ahead, Bytes message) {
  const bool is_repeated = ahead > INT16_MAX;
  if (is_striped_ && is_repeated) return;
  if (!is_striped_ || ahead > Credits::max_slots || early_bytes_ > wire::message_window + lanes_.link.max_message)
    return lanes_.reject("a message was lost, repeated or sent without credit");
  if (early_.try_emplace(lanes_.received + ahead, message.begin(), message.end()).second)
    early_bytes_ += message.size();
}

void BondedMessages::on_lost(const BondedLane& lane) noexcept {
  bool is_oldest = true;
  if (std::exchange(confirmed_at_loss_, confirmed_) != confirmed_) losses_ = 0;
  kept_.for_each([&](KeptMessages::Record& record) {
    if (std::exchange(is_oldest, false) && record.lane == lane.serial) lanes_.note_repeat(++losses_, lane);
    if (record.lane == lane.serial) record.lane = no_lane;
    return true;
  });
}

bool BondedMessages::resend(BondedLane& main, const std::function<bool(std::uint64_t)>& before) {
  std::uint64_t next = confirmed_;
  return kept_.for_each([&](KeptMessages::Record& record) {
    const std::uint64_t number = next++;
    if (record.lane != no_lane) return true;
    const Bytes body(record.bytes() + wire::header_size, record.length - wire::header_size);
    if (!before(number) || !main.post_copy(wire::read_whole<heddle_header>(record.bytes()), body)) return false;
    record.lane = main.serial;
    lanes_.note_post(main);
    note_load(main, record.length);
    return true;
  });
}

}  // namespace heddle::detail
