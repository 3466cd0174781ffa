// What the C functions that post have in common.
#pragma once

#include <boost/container/small_vector.hpp>

#include "c/handles.hpp"
#include "heddle/rpc.hpp"
#include "peer/channel.hpp"

namespace heddle::c {

enum class Yield : std::uint64_t { nothing, value, received, endpoint, message, reply, own_reply };

template <class T>
constexpr Yield yield_of = std::is_same_v<T, std::uint64_t> ? Yield::value
                           : std::is_same_v<T, Received>    ? Yield::received
                           : std::is_same_v<T, Endpoint>    ? Yield::endpoint
                           : std::is_same_v<T, Message>     ? Yield::message
                           : std::is_same_v<T, rpc::Reply>  ? Yield::reply
                                                            : Yield::nothing;

/// What a `heddle_op` is: an `Operation<T>` whose `T` is known only at run time.
struct Op {
  detail::Ticket ticket;
  Yield yield = Yield::nothing;
};

inline Op unpack(const heddle_op& op) noexcept {
  return {
      {reinterpret_cast<detail::Request*>(op.opaque[0]), reinterpret_cast<detail::Completions* const*>(op.opaque[1])},
      static_cast<Yield>(op.opaque[2])};
}
inline heddle_op pack(const Op& op) noexcept {
  return {{reinterpret_cast<std::uintptr_t>(op.ticket.request), reinterpret_cast<std::uintptr_t>(op.ticket.home),
           static_cast<std::uint64_t>(op.yield)}};
}

/// A ticket is an operation's only member, and so has its address.
template <class T>
detail::Ticket take_ticket(Operation<T>&& operation) noexcept {
  static_assert(std::is_standard_layout_v<Operation<T>> && sizeof operation == sizeof(detail::Ticket));
  return std::exchange(reinterpret_cast<detail::Ticket&>(operation), {});
}

/// Makes the failure of an operation that has ended at once that of its post, unless it has met a message.
[[gnu::cold]] heddle_code hand_over_failed(const char* call, detail::Ticket ticket, Yield yield,
                                           heddle_op* op) noexcept;

/// `start` checks the arguments, which may throw, and then posts.
template <class T = void, class Start>
[[gnu::always_inline]] inline heddle_code post(const char* call, heddle_op* op, Start start) noexcept try {
  constexpr Yield yield = yield_of<T>;
  if constexpr (yield != Yield::nothing && yield != Yield::value) need(op, "op");
  const detail::Ticket ticket = take_ticket<T>(start());
  if (ticket.request && detail::head_of(ticket.request).state == detail::RequestHead::State::failed) [[unlikely]]
    return hand_over_failed(call, ticket, yield, op);
  if (op) {
    *op = pack({ticket, yield});
  } else if (ticket.request) {
    detail::detach(ticket.request);
  }
  return HEDDLE_CODE_OK;
} catch (...) {
  if (op) *op = {};
  return fail_with_exception(call);
}

/// Likewise, on a handle whose operations are empty once its worker is gone.
template <class T = void, class Start>
[[gnu::always_inline]] inline heddle_code post_unless_orphan(const char* call, heddle_op* op, Start start) noexcept {
  return post<T>(call, op, [&] {
    const detail::Ticket ticket = take_ticket<T>(start());
    if (!ticket.home) [[unlikely]]
      throw Error(Code::cancelled, "the worker was destroyed");
    return Operation<T>(ticket);
  });
}

/// A send or put, which usually ends inline. A `Call` has the arguments but for the options, and
///
///     bool attempt(detail::Channel&) const;  // checks the rest of them, and returns whether the call has ended inline
///     heddle_code post(options) const;       // does everything, out of line
///
/// So the arguments wait in memory, and no register has to be saved for them.
template <class Call, class Given>
[[gnu::always_inline]] inline heddle_code try_inline(const Call& call, const Given* options) noexcept {
  if (options || !detail::is_host_only(call.endpoint)) [[unlikely]]
    return call.post(options);
  detail::Channel& channel = detail::Channel::of(*call.endpoint);
  if (!call.attempt(channel)) [[unlikely]]
    return call.post(nullptr);
  if (call.op) *call.op = pack({{nullptr, channel.home}});
  return HEDDLE_CODE_OK;
}

inline Options options_of(const heddle_options* given) {
  return {.timeout = timeout_of(read_options(given).timeout_ns)};
}

inline SendOptions options_of(const heddle_send_options* given) {
  const heddle_send_options options = read_options(given);
  if (options.immediate > UINT32_MAX) throw Error(Code::invalid_argument, "immediate has more than 32 bits");
  return {.after_prior = known_flags(options.flags, HEDDLE_SEND_AFTER_PRIOR) != 0,
          .timeout = timeout_of(options.timeout_ns),
          .immediate = static_cast<std::uint32_t>(options.immediate)};
}

/// As long as those that the core copies without allocating.
template <class Piece>
using ShortList = boost::container::small_vector<Piece, 64>;

/// `convert` makes a `Piece` of each item, and may throw.
template <class Piece, class Item, class Convert>
ShortList<Piece> convert_list(const Item* items, std::size_t count, const char* name, Convert convert) {
  if (count > max_pieces) {
    detail::raise(Code::invalid_argument, "a list or batch has {} pieces, and the limit is {}", count, max_pieces);
  }
  ShortList<Piece> pieces;
  pieces.reserve(count);
  for (const Item& item : need_array(items, count, name)) pieces.push_back(convert(item));
  return pieces;
}

/// Converts to the `Gather` or `Scatter` of a call, which it must outlive.
template <class List>
class Buffers {
 public:
  Buffers(const iovec* list, std::size_t count)
      : pieces_(convert_list<Piece>(list, count, "list", [](const iovec& each) {
          return need_bytes(each.iov_base, each.iov_len, "an iov_base of the list");
        })) {}

  operator List() const noexcept { return List({pieces_.data(), pieces_.size()}); }

 private:
  using Piece = typename decltype(List::pieces)::value_type;
  ShortList<Piece> pieces_;
};

}  // namespace heddle::c
