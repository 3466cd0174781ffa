#pragma once

#include "protocol/line.hpp"
#include "protocol/tag_table.hpp"
#include "protocol/wire.hpp"
#include "worker/request.hpp"

namespace heddle::detail {

struct FullBudget;  ///< The list of channels whose full budget has not been reported.

inline bool selects(Match match, Tag tag) noexcept { return ((tag ^ match.tag) & match.mask) == 0; }
inline bool selects(const Request& receive, const Channel& channel, Tag tag) noexcept {
  if (receive.channel && receive.channel != &channel) [[unlikely]]
    return false;
  return selects(receive.match, tag);
}

/// Pairs a worker's receives with its peers' messages, each in the order that it came, and keeps those that wait.
///
/// An exact tag takes constant time. A mask is compared in turn, but never with what is another peer's alone.
///
/// Most receives and messages pair up in the order that they came. So each is fresh at first, and only stands in a
/// line. It is filed in the tables and lists if something passes it by, and hence all that are filed are older.
class Matcher {
  struct Unexpected;
  struct ByAge;
  struct BySourceAge;

 public:
  /// What it keeps in each channel.
  struct Source {
    RequestQueue masked;
    List<Unexpected, BySourceAge> arrivals;
    std::size_t receives = 0;  ///< The filed ones that name it.
  };

  explicit Matcher(Engine& engine);
  ~Matcher();

  // For the fast path.

  /// True only if nothing could keep a new receive from waiting in line.
  [[nodiscard]] bool is_clear() const noexcept { return is_clear_; }
  void line_up(Request& receive, Match match, MutableBytes buffer, Channel* source) noexcept {
    receive.enter(Step::unmatched);
    receive.channel = source;
    receive.data = buffer.data();
    receive.length = buffer.size();
    receive.match = match;
    fresh_receives_.push(receive);
  }
  /// The oldest receive of all, if it is fresh.
  [[nodiscard]] Request* first_in_line() const noexcept { return filed_ == 0 ? fresh_receives_.front() : nullptr; }
  void pop_first_in_line() noexcept { fresh_receives_.pop(); }

  /// `source` is null for a receive from anyone.
  [[gnu::noinline]] Ticket receive(Match match, MutableBytes buffer, Channel* source) noexcept;
  Ticket receive(Match match, const Payload& buffers, Channel* source, std::chrono::nanoseconds timeout) noexcept;
  Ticket probe(Match match, Channel* source, std::chrono::nanoseconds timeout) noexcept;
  void withdraw(Request& receive, const Status& why) noexcept;

  /// A message has come from `channel`: its data, or a wire::Offer.
  void on_eager(Channel& channel, Tag tag, Bytes data) noexcept;
  void on_offer(Channel& channel, Tag tag, Bytes body) noexcept;
  /// A message of any kind has been kept for `channel`.
  void check_budget(Channel& channel) noexcept;

  /// For the store, when it compacts. `to` may overlap the message.
  void move_message(void* from, void* to) noexcept;
  void shrink_tables() noexcept;

  /// `channel` has stopped. Its whole messages stay receivable.
  void forget(Channel& channel) noexcept;
  /// Ends the receives that wait, once no channel is left running.
  void end_receives(const Status& cause) noexcept;
  void shut_down(const Status& cause) noexcept;

 private:
  struct ByTag {
    static TagKey key(const Unexpected& message) noexcept { return {message.tag, 0}; }
  };
  struct BySourceTag {
    static TagKey key(const Unexpected& message) noexcept { return {message.tag, message.sender}; }
  };

  /// A message that came before its receive. Its body follows it in memory.
  struct Unexpected : TagLink<ByTag>, TagLink<BySourceTag>, Hook<ByAge>, Hook<BySourceAge> {
    Unexpected* next_in_line;
    Tag tag;
    EndpointId sender;
    Channel* channel;  ///< Null once it has stopped.
    std::uint32_t size;
    bool is_offer;

    [[nodiscard]] bool is_for(Match match, const Channel* source) const noexcept {
      return selects(match, tag) && (!source || source == channel);
    }
    [[nodiscard]] Bytes body() const noexcept { return {reinterpret_cast<const std::byte*>(this + 1), size}; }
    [[nodiscard]] wire::Offer offer() const noexcept { return *wire::read<wire::Offer>(body()); }
  };

  [[gnu::noinline]] Ticket receive_out_of_turn(Match match, MutableBytes buffer, Channel* source) noexcept;
  [[gnu::noinline]] bool deliver_to_oldest(Channel& channel, Tag tag, Bytes data) noexcept;
  bool must_wait(Request& receive, Match match, Channel* source) noexcept;
  void post(Request& receive, Match match, Channel* source) noexcept;
  Request& take_fresh_receive() noexcept;
  void file(Request& receive) noexcept;
  void file(Unexpected& message) noexcept;
  void file_receives() noexcept;
  void file_messages() noexcept;
  Request* oldest_receive(Channel& channel, Tag tag) noexcept;
  Request* take_receive(Channel& channel, Tag tag, std::size_t length) noexcept;
  void unpost(Request& receive) noexcept;
  Unexpected* find_unexpected(Match match, Channel* source) noexcept;
  Unexpected* find_filed(Match match, Channel* source) noexcept;
  void keep(Channel& channel, Tag tag, Bytes body, bool is_offer) noexcept;
  [[gnu::noinline]] void on_full_budget(Channel& channel) noexcept;
  [[gnu::noinline]] void report_full_budgets(Channel* source) noexcept;
  void replace(Unexpected& message, Unexpected& copy) noexcept;
  void consume(Request& receive, Unexpected& message) noexcept;
  void discard(Unexpected& message) noexcept;
  void release(Unexpected& message) noexcept;

  Line<Request> fresh_receives_;
  std::size_t filed_ = 0;  ///< Receives.
  bool is_clear_ = true;
  Line<Unexpected> fresh_messages_;
  Engine& engine_;
  std::uint64_t next_order_ = 0;
  std::size_t from_anyone_ = 0;  ///< Filed receives that name no peer.
  List<Channel, FullBudget> full_budgets_;
  TagTable<Request, Expected> exact_from_anyone_;
  TagTable<Request, Expected> exact_from_one_;
  RequestQueue masked_;  ///< From anyone.
  TagTable<Unexpected, ByTag> by_tag_;
  TagTable<Unexpected, BySourceTag> by_source_tag_;
  List<Unexpected, ByAge> arrivals_;
};

/// Fills in a receive's result, and its status if the message does not fit. Returns how many bytes do.
std::size_t note_match(Request& receive, Received message) noexcept;
/// End a receive with a whole message, or with one that was offered by a connection that has since stopped.
void deliver(Request& receive, EndpointId sender, Tag tag, Bytes data) noexcept;
void deliver_lost(Request& receive, Received message) noexcept;

}  // namespace heddle::detail
