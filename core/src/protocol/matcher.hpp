#pragma once

#include <memory_resource>

#include "protocol/tag_table.hpp"
#include "protocol/wire.hpp"
#include "worker/request.hpp"

namespace heddle::detail {

struct FullBudget;  ///< The list of channels whose full budget has not been reported.

/// Pairs a worker's receives with its peers' messages, each in the order that it came, and keeps those that wait.
class Matcher {
 public:
  explicit Matcher(Engine& engine);
  ~Matcher();

  /// `source` is null for a receive from anyone.
  Ticket receive(Match match, MutableBytes buffer, Channel* source) noexcept;
  void withdraw(Request& receive, const Status& why) noexcept;

  /// A message has come from `channel`: its data, or a wire::Offer.
  void on_eager(Channel& channel, Tag tag, Bytes data) noexcept;
  void on_offer(Channel& channel, Tag tag, Bytes body) noexcept;

  /// `channel` has stopped. Its whole messages stay receivable.
  void forget(Channel& channel) noexcept;
  /// The bytes kept for channels that have stopped.
  [[nodiscard]] std::size_t leftovers() const noexcept { return leftovers_; }
  void shut_down(const Status& cause) noexcept;

 private:
  struct ByTag;
  struct ByAge;

  /// A message that came before its receive. Its body follows it in memory.
  struct Unexpected : Hook<ByTag>, Hook<ByAge> {
    Match match;
    EndpointId sender;
    Channel* channel;  ///< Null once it has stopped.
    std::uint32_t size;
    bool is_offer;

    [[nodiscard]] Bytes body() const noexcept { return {reinterpret_cast<const std::byte*>(this + 1), size}; }
  };

  Request* take_receive(const Channel& channel, Tag tag) noexcept;
  void unpost(Request& receive) noexcept;
  Unexpected* find_unexpected(Match match, const Channel* source) noexcept;
  void keep(Channel& channel, Tag tag, Bytes body, bool is_offer) noexcept;
  void report_full_budgets() noexcept;
  void consume(Request& receive, Unexpected& message) noexcept;
  void discard(Unexpected& message) noexcept;
  void deliver(Request& receive, EndpointId sender, Tag tag, Bytes data) noexcept;

  Engine& engine_;
  std::uint64_t next_order_ = 0;
  std::size_t from_anyone_ = 0;  ///< Waiting receives that name no peer.
  std::size_t leftovers_ = 0;
  List<Channel, FullBudget> full_budgets_;
  TagTable<Request, InQueue> exact_;
  RequestQueue masked_;
  std::pmr::unsynchronized_pool_resource storage_;
  TagTable<Unexpected, ByTag> unexpected_;
  List<Unexpected, ByAge> arrivals_;
};

/// Fills in a receive's result, and its status if the message does not fit. Returns how many bytes do.
std::size_t note_match(Request& receive, EndpointId sender, Tag tag, std::size_t length) noexcept;

}  // namespace heddle::detail
