#pragma once

#include <memory>

#include "bond/bond.hpp"
#include "match/matcher.hpp"
#include "protocol/atomics.hpp"
#include "protocol/batches.hpp"
#include "protocol/flushes.hpp"
#include "protocol/handlers.hpp"
#include "protocol/rendezvous_receiver.hpp"
#include "protocol/revocations.hpp"
#include "protocol/sends.hpp"
#include "protocol/target.hpp"

namespace heddle::detail {

class Session;
struct WorkerParts;

/// The data plane of one connection. It owns the link and the protocols, and hands each event to the one that it is
/// for. A message is whatever the peer chose to send, so every length and id in it is checked.
class Channel : public EndpointHead {
 public:
  /// `features` are offered beside those of the rail.
  Channel(WorkerParts& parts, Rail& rail, std::uint64_t features = 0);

  /// The handle must not be empty.
  static Channel& of(const Endpoint& endpoint) noexcept { return static_cast<Channel&>(*head_of(endpoint)); }

  // For the control plane.

  /// Both come from the peer. Throws `Error`.
  void connect(const Terms& peer, const heddle_address& address);
  /// After `connect`, and before any poll: makes its connection the first lane of a bond, on the port of this name.
  /// Throws if memory runs out.
  void form_bond(const std::string& port, bool takes_bulk, std::size_t most_rails);
  /// The handshake is over: messages may be delivered.
  void open() noexcept { is_open_ = true; }
  /// Refuses new posts, and flushes the earlier ones.
  void begin_close(const Status& refusal) noexcept;
  /// Disconnects, and fails every operation as soon as its buffer is safe.
  void stop(const Status& cause) noexcept;

  /// Whether the peer has been offered a send that it has not released, or its device may have a region's key.
  [[nodiscard]] bool has_shared_memory() const noexcept { return link.info.one_sided || backlog.has_lent(); }
  /// Our operations that have not ended. A close's own flush, which ends last, does not count.
  [[nodiscard]] std::size_t unfinished() const noexcept {
    return backlog.size() == 0 || link.refusal.ok() ? backlog.size() : backlog.size() - 1;
  }
  /// Grows while a close is getting somewhere: our operations move, or they have all ended and the peer's do.
  [[nodiscard]] std::uint64_t headway() const noexcept {
    return backlog.headway() + (unfinished() != 0 ? 0 : link.stream.credits.received() + rendezvous_receiver.pieces());
  }
  /// With the details, which take no memory of this channel's until they are asked for.
  [[nodiscard]] const EndpointInfo& whole_info() noexcept;
  [[nodiscard]] std::vector<RailInfo> rails() const;

  // For the poller.

  /// The channel may be gone when this returns.
  [[gnu::always_inline]] void on_message(const std::byte* message, std::size_t length, Matcher& matcher,
                                         Handlers& handlers) noexcept {
    const std::size_t body_size = length - wire::header_size;  // wraps round if the message is too short
    if (body_size >= link.body_bound && !renew_bound(message, length)) [[unlikely]]
      return;
    const Bytes body(message + wire::header_size, body_size);
    const std::uint64_t stamp = wire::read_word(message);
    if (!link.credits().accept(stamp)) [[unlikely]]
      return reject_as_out_of_turn();
    const std::uint64_t word = wire::read_word(message + offsetof(heddle_header, second));
    const wire::Kind kind = Credits::kind_of(stamp);
    if (kind == wire::Kind::eager) return matcher.on_eager(source, link, word, body);
    if (kind == wire::Kind::active) return handlers.on_message(source, link, wire::Active::from(word), body);
    on_other_kind(word, body, kind);
  }
  void on_work_done(Work& work) noexcept;
  void on_work_returned(Work& work) noexcept;
  void on_atomic_lost(Work& work, LostAtomic how) noexcept;
  void on_connected() const noexcept;
  void on_control(std::string_view frame) const noexcept;
  void on_failed(const heddle_error& error) const noexcept;
  void on_released() noexcept;
  /// The rail is closing, and will give nothing back.
  void drop_in_flight() noexcept;

  Completions* const* const home;  ///< For tickets.
  Link link;
  std::unique_ptr<Bond> bond;
  Backlog backlog;
  WindowCloser window_closer{link, backlog};
  RendezvousSender rendezvous_sender{link, backlog, window_closer};
  RendezvousReceiver rendezvous_receiver{link, backlog};
  Sends sends{link, backlog, rendezvous_sender};
  Transfers transfers{link, backlog, batches};
  DeviceTransfers device_transfers{link, backlog, transfers};
  Batches batches{link, backlog, transfers, device_transfers};
  Atomics atomics{link, backlog};
  Flushes flushes{link, backlog};
  Revocations revocations{link, backlog};
  Grants grants{link, window_closer};
  Target target{link, backlog, grants};
  Sender source;

  WorkerParts& worker;
  Session* session = nullptr;  ///< It lives while the endpoint has a handle.

 private:
  [[gnu::cold]] bool renew_bound(const std::byte* message, std::size_t length) noexcept;
  void land_puts() noexcept;
  [[gnu::cold]] void reject_as_out_of_turn() const noexcept;
  void on_eager_immediate(Tag tag, Bytes body) noexcept;
  void on_other_kind(std::uint64_t word, Bytes body, wire::Kind kind) noexcept;
  void dispatch(wire::Kind kind, std::uint64_t word, Bytes body) noexcept;
  void on_recall(std::uint64_t send) noexcept;
  void refuse_posts(const Status& refusal) noexcept;

  bool is_open_ = false;
  std::shared_ptr<const std::vector<Detail>> unread_details_;
};

}  // namespace heddle::detail
