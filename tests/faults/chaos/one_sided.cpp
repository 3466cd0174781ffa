// Exchanges of puts, gets and atomics. Each lane has a slot and a word at the peer to itself, and so knows their state.
#include <algorithm>
#include <cstring>

#include "faults/chaos/partner.hpp"

namespace heddle::test::chaos {

Tracked Partner::start_put(MutableBytes data, std::uint64_t offset, std::optional<Tag> notify, const Hazard& hazard) {
  const PutOptions options{.notify = notify, .timeout = hazard.timeout};
  const Codes codes = notify ? may_be(Code::prior_failed) : 0;
  const Key& key = keys_->at(slots);
  if (dice_.one_in(2)) return track(Deed::put, peer_.put(data, key, offset, options), hazard, codes);
  const std::vector<MutableBytes> pieces = split(data, dice_.one_in(10) ? 600 : 12);
  if (dice_.one_in(2)) {
    const std::vector<Bytes> list(pieces.begin(), pieces.end());
    return track(Deed::gathered_put, peer_.put(Gather(list), key, offset, options), hazard, codes);
  }
  std::vector<Put> batch;
  batch.reserve(pieces.size());
  for (const MutableBytes piece : pieces) {
    batch.push_back({piece, keys_->at(slots + dice_.below(2)), offset + (piece.data() - data.data())});
  }
  return track(Deed::put_batch, peer_.put_batch(batch, options), hazard, codes);
}

Tracked Partner::start_get(MutableBytes data, std::uint64_t offset, const Hazard& hazard) {
  const Options options{.timeout = hazard.timeout};
  const Key& key = keys_->at(slots);
  if (dice_.one_in(2)) return track(Deed::get, peer_.get(data, key.slice(offset, data.size()), options), hazard);
  const std::vector<MutableBytes> pieces = split(data, dice_.one_in(10) ? 600 : 12);
  if (dice_.one_in(2)) return track(Deed::scattered_get, peer_.get(Scatter(pieces), key, offset, options), hazard);
  std::vector<Get> batch;
  batch.reserve(pieces.size());
  for (const MutableBytes piece : pieces) {
    batch.push_back({piece, keys_->at(slots + dice_.below(2)), offset + (piece.data() - data.data())});
  }
  return track(Deed::get_batch, peer_.get_batch(batch, options), hazard);
}

/// Puts, tells the owner in one of three ways that it has landed, waits for the owner's check, and gets it back.
Errand Partner::put_and_get(unsigned lane) {
  const Occupancy occupancy(lanes_.at(lane));
  const Tag tag = new_tag(Topic::landed, lane);
  Dice plan(board().seed, tag);
  const std::size_t size = draw_size(plan, slot_size);
  const std::uint64_t offset = lane * slot_size + plan.below(slot_size - size + 1);
  enum { by_notify, by_after_prior, by_flush };
  const std::uint64_t way = dice_.below(3);

  Buffer out(size, tag);
  const Hazard hazard = way == by_after_prior ? Hazard{} : draw_hazard();
  const Tracked put = start_put(out.bytes(), offset, way == by_notify ? std::optional(tag) : std::nullopt, hazard);
  Tracked news = put;
  if (way == by_after_prior) {
    const SendOptions options{.after_prior = true};
    news = tracker_.track(Deed::ordered_send, peer_.send(tag, Bytes{}, options), may_be(Code::prior_failed));
  }
  const bool is_put = co_await put;
  note_ending(hazard, put->code);
  std::ranges::fill(out.bytes(), std::byte{0});
  const bool is_told = co_await news;
  if (is_put && way == by_notify) board().count(Deed::notified);
  // Another lane may have withdrawn a transfer. Then the news was rightly held back, and perhaps the put with it.
  const bool is_held_back = news->code == Code::prior_failed;
  if (!is_told && !is_held_back) co_return;
  if (is_held_back) {
    fill(out.bytes(), tag);
    const Tracked again = start_put(out.bytes(), offset, std::nullopt, {});
    if (!co_await again) co_return;
  }
  if (way == by_flush || is_held_back) {
    const Tracked flush = tracker_.track(Deed::flush, peer_.flush());
    if (!co_await flush) co_return;
    tracker_.track(Deed::send, peer_.send(tag, {}));
  }

  const Tracked checked =
      tracker_.track(Deed::receive, peer_.recv(tag ^ tag_of(Topic::landed) ^ tag_of(Topic::checked), {}));
  if (!co_await checked) co_return;
  Buffer back(size);
  const Hazard second_hazard = draw_hazard();
  const Tracked get = start_get(back.bytes(), offset, second_hazard);
  const bool is_got = co_await get;
  note_ending(second_hazard, get->code);
  if (is_got) {
    check_bytes(back.fault(tag), tag);
  } else if (get->code == Code::cancelled) {
    expect(back.is_blank(), "a cancelled get wrote its buffer");
  } else {
    quarantine(std::move(back));
  }
}

/// The whole slot is compared, which also shows a put that was withdrawn and yet landed.
Errand Partner::check_landings() {
  while (true) {
    const Tracked news = tracker_.track(Deed::receive, peer_.recv(any_of(Topic::landed), {}), may_be(Code::closed));
    if (!co_await news) co_return;
    const Tag tag = news->received.tag;
    Dice plan(board().seed, tag);
    const std::size_t size = draw_size(plan, slot_size);
    const MutableBytes expected = shadow_.bytes().subspan(lane_of(tag) * slot_size, slot_size);
    fill(expected.subspan(plan.below(slot_size - size + 1), size), tag);
    if (std::memcmp(expected.data(), exposed_.slots.at(lane_of(tag)).data(), slot_size) != 0) {
      check_bytes("a slot is wrong after news of a put of " + std::to_string(size) + " bytes", tag);
    }
    tracker_.track(Deed::send, peer_.send(tag ^ tag_of(Topic::landed) ^ tag_of(Topic::checked), {}));
  }
}

Errand Partner::change_word(unsigned lane) {
  const Occupancy occupancy(lanes_.at(lane));
  std::uint64_t& word = lanes_.at(lane).word;
  const Key& key = keys_->at(words);
  const std::uint64_t offset = lane * sizeof word;
  const Hazard hazard = draw_hazard();
  const Options options{.timeout = hazard.timeout};
  const std::uint64_t operand = dice_.next();
  const std::uint64_t guess = word + dice_.below(2);
  std::uint64_t result = operand;
  Tracked change;
  if (dice_.one_in(3)) {
    change = track(Deed::fetch_add, peer_.fetch_add(key, offset, operand, options), hazard);
    result += word;
  } else if (dice_.one_in(2)) {
    change = track(Deed::swap, peer_.swap(key, offset, operand, options), hazard);
  } else {
    change = track(Deed::compare_swap, peer_.compare_swap(key, offset, guess, operand, options), hazard);
    if (guess != word) result = word;
  }
  if (co_await change) expect(change->old_word == std::exchange(word, result), "an atomic gave a wrong old value");
  note_ending(hazard, change->code);
}

/// In whatever order they run, each must see a value of its own.
Errand Partner::add_at_once(unsigned lane) {
  const Occupancy occupancy(lanes_.at(lane));
  std::uint64_t& word = lanes_.at(lane).word;
  std::vector<Tracked> additions(1 + dice_.below(20));
  for (Tracked& each : additions) {
    each = tracker_.track(Deed::fetch_add, peer_.fetch_add(keys_->at(words), lane * sizeof word, 1));
  }
  std::vector<bool> is_seen(additions.size());
  for (const Tracked& each : additions) {
    if (!co_await each) continue;
    const std::uint64_t place = each->old_word - word;
    expect(place < is_seen.size() && !is_seen[place], "fetch-adds lost or repeated a value");
    is_seen[place] = true;
  }
  word += additions.size();
}

}  // namespace heddle::test::chaos
