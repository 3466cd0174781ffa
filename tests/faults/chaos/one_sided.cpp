#include "faults/chaos/one_sided.hpp"

#include <algorithm>
#include <cstring>

namespace heddle::test::chaos {

OneSided::OneSided(Side& side) : side_(side) {
  const MutableBytes slot_bytes = std::as_writable_bytes(std::span(exposed_.slots));
  regions_ = {side_.worker.expose(std::as_writable_bytes(std::span(exposed_.words)), Access::read_write,
                                  {.device_atomics = side_.dice.one_in(2)}),
              side_.worker.expose(slot_bytes, Access::read_write), side_.worker.expose(slot_bytes, Access::read_write)};
}

Errand OneSided::trade_keys() {
  std::array<Key::Serialized, region_count> own{};
  std::array<Key::Serialized, region_count> theirs{};
  try {
    for (std::size_t i = 0; i < own.size(); ++i) own.at(i) = regions_.at(i).key_for(side_.peer).serialize();
  } catch (const Error& error) {
    side_.tracker.judge(Deed::send, error.status(), 0);
    co_return;
  }
  const Tag tag = tag_of(Topic::keys);
  const Tracked send = side_.tracker.track(Deed::send, side_.peer.send(tag, std::as_bytes(std::span(own))));
  const Tracked receive =
      side_.tracker.track(Deed::receive, side_.peer.recv(tag, std::as_writable_bytes(std::span(theirs))));
  if (co_await receive) std::ranges::transform(theirs, keys_.emplace().begin(), Key::parse);
  (void)co_await send;
}

Errand OneSided::revoke_regions() {
  for (Region& region : regions_) {
    const Tracked revoke = side_.tracker.track(Deed::revoke, region.revoke());
    const bool is_revoked = co_await revoke;
    expect(is_revoked, "a revoke failed");
  }
}

Tracked OneSided::start_put(MutableBytes data, std::uint64_t offset, std::optional<Tag> notify, const Hazard& hazard) {
  const PutOptions options{.notify = notify, .timeout = hazard.timeout};
  const Codes codes = notify ? may_be(Code::prior_failed) : 0;
  const Key& key = keys_->at(slots);
  if (side_.dice.one_in(2)) return side_.track(Deed::put, side_.peer.put(data, key, offset, options), hazard, codes);
  const std::vector<MutableBytes> pieces = side_.split(data, side_.dice.one_in(10) ? 600 : 12);
  if (side_.dice.one_in(2)) {
    const std::vector<Bytes> list(pieces.begin(), pieces.end());
    return side_.track(Deed::gathered_put, side_.peer.put(Gather(list), key, offset, options), hazard, codes);
  }
  std::vector<Put> batch;
  batch.reserve(pieces.size());
  for (const MutableBytes piece : pieces) {
    batch.push_back({piece, keys_->at(slots + side_.dice.below(2)), offset + (piece.data() - data.data())});
  }
  return side_.track(Deed::put_batch, side_.peer.put_batch(batch, options), hazard, codes);
}

Tracked OneSided::start_get(MutableBytes data, std::uint64_t offset, const Hazard& hazard) {
  const Options options{.timeout = hazard.timeout};
  const Key& key = keys_->at(slots);
  if (side_.dice.one_in(2))
    return side_.track(Deed::get, side_.peer.get(data, key.slice(offset, data.size()), options), hazard);
  const std::vector<MutableBytes> pieces = side_.split(data, side_.dice.one_in(10) ? 600 : 12);
  if (side_.dice.one_in(2))
    return side_.track(Deed::scattered_get, side_.peer.get(Scatter(pieces), key, offset, options), hazard);
  std::vector<Get> batch;
  batch.reserve(pieces.size());
  for (const MutableBytes piece : pieces) {
    batch.push_back({piece, keys_->at(slots + side_.dice.below(2)), offset + (piece.data() - data.data())});
  }
  return side_.track(Deed::get_batch, side_.peer.get_batch(batch, options), hazard);
}

/// Puts, tells the owner in one of three ways that it has landed, waits for the owner's check, and gets it back.
Errand OneSided::put_and_get(unsigned lane) {
  const Occupancy occupancy(side_.lanes.at(lane));
  const Tag tag = side_.new_tag(Topic::landed, lane);
  Dice plan(board().seed, tag);
  const std::size_t size = draw_size(plan, slot_size);
  const std::uint64_t offset = lane * slot_size + plan.below(slot_size - size + 1);
  enum { by_notify, by_after_prior, by_flush };
  const std::uint64_t way = side_.dice.below(3);

  Buffer out(size, tag);
  const Hazard hazard = way == by_after_prior ? Hazard{} : side_.draw_hazard();
  const Tracked put = start_put(out.bytes(), offset, way == by_notify ? std::optional(tag) : std::nullopt, hazard);
  Tracked news = put;
  if (way == by_after_prior) {
    const SendOptions options{.after_prior = true};
    news = side_.tracker.track(Deed::ordered_send, side_.peer.send(tag, Bytes{}, options), may_be(Code::prior_failed));
  }
  const bool is_put = co_await put;
  side_.note_ending(hazard, put->code);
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
    const Tracked flush = side_.tracker.track(Deed::flush, side_.peer.flush());
    if (!co_await flush) co_return;
    side_.tracker.track(Deed::send, side_.peer.send(tag, {}));
  }

  const Tracked checked =
      side_.tracker.track(Deed::receive, side_.peer.recv(tag ^ tag_of(Topic::landed) ^ tag_of(Topic::checked), {}));
  if (!co_await checked) co_return;
  Buffer back(size);
  const Hazard second_hazard = side_.draw_hazard();
  const Tracked get = start_get(back.bytes(), offset, second_hazard);
  const bool is_got = co_await get;
  side_.note_ending(second_hazard, get->code);
  if (is_got) {
    side_.check_bytes(back.fault(tag), tag);
  } else if (get->code == Code::cancelled) {
    expect(back.is_blank(), "a cancelled get wrote its buffer");
  } else {
    side_.quarantine(std::move(back));
  }
}

/// The whole slot is compared, which also shows a put that was withdrawn and yet landed.
Errand OneSided::check_landings() {
  while (true) {
    const Tracked news =
        side_.tracker.track(Deed::receive, side_.peer.recv(any_of(Topic::landed), {}), may_be(Code::closed));
    if (!co_await news) co_return;
    const Tag tag = news->received.tag;
    Dice plan(board().seed, tag);
    const std::size_t size = draw_size(plan, slot_size);
    const MutableBytes expected = shadow_.bytes().subspan(lane_of(tag) * slot_size, slot_size);
    fill(expected.subspan(plan.below(slot_size - size + 1), size), tag);
    if (std::memcmp(expected.data(), exposed_.slots.at(lane_of(tag)).data(), slot_size) != 0) {
      side_.check_bytes("a slot is wrong after news of a put of " + std::to_string(size) + " bytes", tag);
    }
    side_.tracker.track(Deed::send, side_.peer.send(tag ^ tag_of(Topic::landed) ^ tag_of(Topic::checked), {}));
  }
}

Errand OneSided::change_word(unsigned lane) {
  const Occupancy occupancy(side_.lanes.at(lane));
  std::uint64_t& word = side_.lanes.at(lane).word;
  const Key& key = keys_->at(words);
  const std::uint64_t offset = lane * sizeof word;
  const Hazard hazard = side_.draw_hazard();
  const Options options{.timeout = hazard.timeout};
  const std::uint64_t operand = side_.dice.next();
  const std::uint64_t guess = word + side_.dice.below(2);
  std::uint64_t result = operand;
  Tracked change;
  if (side_.dice.one_in(3)) {
    change = side_.track(Deed::fetch_add, side_.peer.fetch_add(key, offset, operand, options), hazard);
    result += word;
  } else if (side_.dice.one_in(2)) {
    change = side_.track(Deed::swap, side_.peer.swap(key, offset, operand, options), hazard);
  } else {
    change = side_.track(Deed::compare_swap, side_.peer.compare_swap(key, offset, guess, operand, options), hazard);
    if (guess != word) result = word;
  }
  if (co_await change) expect(change->old_word == std::exchange(word, result), "an atomic gave a wrong old value");
  side_.note_ending(hazard, change->code);
}

/// In whatever order they run, each must see a value of its own.
Errand OneSided::add_at_once(unsigned lane) {
  const Occupancy occupancy(side_.lanes.at(lane));
  std::uint64_t& word = side_.lanes.at(lane).word;
  std::vector<Tracked> additions(1 + side_.dice.below(20));
  for (Tracked& each : additions) {
    each = side_.tracker.track(Deed::fetch_add, side_.peer.fetch_add(keys_->at(words), lane * sizeof word, 1));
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
