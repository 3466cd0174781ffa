// What the processes of a chaos run share, outside Heddle.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

namespace heddle::test::chaos {

/// What is counted. A run in which any of them never happened has failed.
enum class Deed {
  // Operations that succeeded.
  send,
  gathered_send,
  ordered_send,
  active_send,
  reply,
  receive,
  scattered_receive,
  receive_from_anyone,
  probe,
  payload_taken,
  put,
  gathered_put,
  put_batch,
  get,
  scattered_get,
  get_batch,
  fetch_add,
  swap,
  compare_swap,
  flush,
  revoke,
  close,
  // The rest.
  notified,
  kept_for_later,
  truncated,
  refused,
  cancelled,
  timed_out,
  lost,
  count
};

inline constexpr auto deed_names = std::to_array<std::string_view>({"send",
                                                                    "gathered send",
                                                                    "ordered send",
                                                                    "active send",
                                                                    "reply",
                                                                    "receive",
                                                                    "scattered receive",
                                                                    "receive from anyone",
                                                                    "probe",
                                                                    "payload taken",
                                                                    "put",
                                                                    "gathered put",
                                                                    "put batch",
                                                                    "get",
                                                                    "scattered get",
                                                                    "get batch",
                                                                    "fetch-add",
                                                                    "swap",
                                                                    "compare-swap",
                                                                    "flush",
                                                                    "revoke",
                                                                    "close",
                                                                    "notified",
                                                                    "kept for later",
                                                                    "truncated",
                                                                    "refused",
                                                                    "cancelled",
                                                                    "timed out",
                                                                    "lost"});
static_assert(deed_names.size() == static_cast<std::size_t>(Deed::count));

/// One client process, and its one connection.
struct Life {
  /// Either side may give operations too little time, which can cost the connection.
  std::atomic<bool> is_reckless;
  std::atomic<bool> is_dialling;
  /// Set before the signal is sent.
  std::atomic<bool> is_killed;
  /// Operations with too little time that are pending or have timed out.
  std::atomic<std::uint32_t> risks;
  std::atomic<std::uint64_t> endings;
};

struct Board {
  static constexpr std::size_t most_lives = 1 << 20;

  void count(Deed deed) { ++deeds.at(static_cast<std::size_t>(deed)); }

  std::uint64_t seed;
  std::atomic<bool> has_failed;
  std::atomic<std::uint16_t> port;
  /// No exchange is to start, and each connection is to close in good order.
  std::atomic<bool> is_draining;
  /// The server audits itself, with no client left, whenever the first exceeds the second.
  std::atomic<unsigned> audits_wanted;
  std::atomic<unsigned> audits_done;
  std::array<std::atomic<std::uint64_t>, deed_names.size()> deeds;
  std::array<Life, most_lives> lives;
};

/// Made on the first call, which comes before any fork.
Board& board();

/// Tells the board, since this process may be killed before anyone sees its exit status. Then ends the process.
[[noreturn]] void fail_run(const std::string& complaint);

inline void expect(bool holds, std::string_view complaint) {
  if (!holds) fail_run(std::string(complaint));
}

}  // namespace heddle::test::chaos
