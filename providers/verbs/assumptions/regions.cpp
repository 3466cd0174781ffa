// How a device addresses, orders and changes registered memory.
#include <fmt/core.h>

#include <array>
#include <cstring>

#include "assumptions/checks.hpp"
#include "assumptions/rig.hpp"

namespace heddle::verbs::assumptions {
namespace {

std::uint64_t word_in(const Buffer& buffer) {
  std::uint64_t word = 0;
  std::memcpy(&word, buffer.bytes.data(), sizeof word);
  return word;
}

Outcome try_addresses(const Setup& setup, unsigned access) {
  // Each is aligned as a page of any size is. Keys for peers get those from 2^62 to 2^63.
  constexpr std::array<std::uint64_t, 5> addresses{0x20'0000, 0x4000'0000'0000'0000, 0x5a5a'a5a5'5a40'0000,
                                                   0x7fff'ffff'ffc0'0000, 0xffff'ffff'ffc0'0000};
  constexpr std::size_t length = 9001;
  Rig rig(setup);
  ibv_qp& pair = rig.connect().requester;
  const Buffer plain = rig.make_buffer(length);
  std::uint8_t mark = 0;
  for (const std::uint64_t address : addresses) {
    const Buffer moved = rig.make_buffer(length, access, address);
    const std::string what = fmt::format("an access to a region at {:#x}", address);
    plain.fill(++mark);
    rig.complete(rig.post(pair, IBV_WR_RDMA_WRITE, plain, moved), what.c_str());
    plain.fill(0);
    rig.complete(rig.post(pair, IBV_WR_RDMA_READ, plain, moved), what.c_str());
    if (!moved.is_all(mark) || !plain.is_all(mark)) return {Outcome::broken, what + " reached other bytes"};
  }
  return {Outcome::holds, fmt::format("writes and reads reached regions at {} addresses from {:#x} to {:#x}",
                                      addresses.size(), addresses.front(), addresses.back())};
}

}  // namespace

Outcome check_atomic_byte_order(const Subject& subject) {
  // The sum carries from one byte to the next, and no value is its own reverse.
  constexpr std::uint64_t first = 0x0102'0304'0506'07ff;
  constexpr std::uint64_t last = 0x1122'3344'5566'7788;
  Rig rig(subject.setup);
  ibv_qp& pair = rig.connect().requester;
  const Buffer word = rig.make_buffer(sizeof first, IBV_ACCESS_REMOTE_ATOMIC);
  const Buffer result = rig.make_buffer(sizeof first);
  std::memcpy(word.bytes.data(), &first, sizeof first);
  const auto wrong = [&](const char* what) -> Outcome {
    return {Outcome::broken, fmt::format("{} gave {:#018x}, and left {:#018x}", what, word_in(result), word_in(word))};
  };
  rig.complete(rig.post_atomic(pair, IBV_WR_ATOMIC_FETCH_AND_ADD, result, word, 1), "a fetch-and-add");
  if (word_in(result) != first || word_in(word) != first + 1) return wrong("adding 1 to 0x01020304050607ff");
  rig.complete(rig.post_atomic(pair, IBV_WR_ATOMIC_CMP_AND_SWP, result, word, first + 1, last), "a compare-and-swap");
  if (word_in(result) != first + 1 || word_in(word) != last) return wrong("swapping in 0x1122334455667788");
  return {Outcome::holds, "a fetch-and-add and a compare-and-swap kept the host's byte order"};
}

Outcome check_any_address(const Subject& subject) { return try_addresses(subject.setup, 0); }

Outcome check_any_paged_address(const Subject& subject) {
  const std::string missing = unpaged_operations(subject.setup.device->paging());
  if (!missing.empty()) return {Outcome::not_checked, "the device lacks on-demand paging for " + missing};
  return try_addresses(subject.setup, IBV_ACCESS_ON_DEMAND);
}

Outcome check_relaxed_order(const Subject& subject) {
  // A card reorders seldom, so it gets many chances. An emulator does so always or never.
  const unsigned rounds = subject.setup.device->is_emulated() ? 12 : 30'000;
  constexpr std::size_t length = 16 * 1024 + 1;
  constexpr std::array followers{"a receive's CQE", "a read", "an atomic"};
  Rig rig(subject.setup);
  const auto [sender, receiver] = rig.connect();
  const bool has_atomics = rig.device().has_atomics();
  const Buffer source = rig.make_buffer(length);
  const Buffer target = rig.make_buffer(length, IBV_ACCESS_RELAXED_ORDERING);
  const Buffer word = rig.make_buffer(8, has_atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0);
  const Buffer result = rig.make_buffer(8);
  const Clock::time_point deadline = Clock::now() + patience;
  unsigned round = 0;
  for (; round < rounds && (round < followers.size() || Clock::now() < deadline); ++round) {
    const unsigned kind = round % (has_atomics ? 3 : 2);
    const auto mark = static_cast<std::uint8_t>(round + 1);
    source.fill(mark);
    const Rig::Ticket received = kind == 0 ? rig.post_receive(receiver, word) : 0;
    const Rig::Ticket written = rig.post(sender, IBV_WR_RDMA_WRITE, source, target);
    const Rig::Ticket follower = kind == 2 ? rig.post_atomic(sender, IBV_WR_ATOMIC_FETCH_AND_ADD, result, word, 1)
                                           : rig.post(sender, kind == 0 ? IBV_WR_SEND : IBV_WR_RDMA_READ, result, word);
    rig.complete(kind == 0 ? received : follower, followers[kind]);
    if (!target.is_all(mark))
      return {Outcome::broken, fmt::format("{} passed an earlier write, in round {}", followers[kind], round + 1)};
    rig.complete(written, "a write");
    if (kind == 0) rig.complete(follower, "a send");
  }
  return {Outcome::holds, fmt::format("none of {} writes to a relaxed region was passed by the CQE{} that followed it",
                                      round, has_atomics ? ", read or atomic" : " or read")};
}

}  // namespace heddle::verbs::assumptions
