#pragma once

#include <list>
#include <map>
#include <optional>
#include <string>

#include "bond/bonds.hpp"
#include "bond/load.hpp"
#include "rail/rail.hpp"
#include "wire/notes.hpp"

namespace heddle::detail {

class Bond;

/// One of a bond's provider connections.
class BondedLane {
 public:
  enum class State : std::uint8_t {
    connecting,
    connected,  ///< The provider says so, but nothing is posted on it yet.
    open,
    closing,
    released,  ///< By the provider. What it carried may be posted again once the peer's end has stopped too.
  };

  /// What `Health` knows of it.
  struct Signs {
    bool has_posted = false;  ///< Since it was last probed.
    bool was_heard = false;   ///< Since the last look.
    bool is_pinged = false;
    bool is_down = false;  ///< Its port is.
    unsigned silent_looks = 0;
    unsigned others_answers = 0;  ///< While it has been suspect.
  };

  BondedLane(Bond& parent, Bonds& worker, Rail& its_rail, std::uint32_t its_serial, std::size_t its_port) noexcept
      : bond(parent),
        rail(its_rail),
        serial(its_serial),
        port(its_port),
        aliases(&worker.heap),
        to_announce(&worker.heap),
        worker_(worker),
        notes_(&worker.heap) {}
  BondedLane(const BondedLane&) = delete;
  BondedLane& operator=(const BondedLane&) = delete;

  /// What the events of a further lane name as their owner. Those of the first name its channel.
  [[nodiscard]] void* as_owner() noexcept { return reinterpret_cast<std::byte*>(this) + 1; }
  /// Null if the owner is a channel.
  static BondedLane* of(void* owner) noexcept {
    const bool is_lane = (reinterpret_cast<std::uintptr_t>(owner) & 1) != 0;
    return is_lane ? reinterpret_cast<BondedLane*>(static_cast<std::byte*>(owner) - 1) : nullptr;
  }

  [[nodiscard]] const heddle_provider& calls() const noexcept { return rail.calls(); }
  [[nodiscard]] bool is_open() const noexcept { return state == State::open; }
  [[nodiscard]] bool is_suspect() const noexcept { return signs.is_down || signs.silent_looks >= looks_to_suspect; }
  [[nodiscard]] bool is_healthy() const noexcept { return is_open() && !is_suspect(); }

  /// Where the bytes that a bonded key names lie on this lane. Empty if the peer has not said.
  [[nodiscard]] std::optional<wire::Alias> resolve(std::uint64_t key) const noexcept {
    if (const auto found = aliases.empty() ? aliases.end() : aliases.find(wire::export_of(key)); found != aliases.end())
      return found->second;
    if (!is_peers_main) return std::nullopt;
    const bool takes_atomics = (wire::export_of(key) & wire::atomics_elsewhere) == 0;
    return wire::Alias{.key = static_cast<std::uint32_t>(key),
                       .use = takes_atomics ? wire::Alias::atomics_too : wire::Alias::transfers};
  }

  // These throw if memory runs out. Those that return false have done nothing, for lack of room.

  /// Sends a message that lies in no buffer of the core's.
  [[nodiscard]] bool post_copy(heddle_header header, Bytes body);
  /// `received` is the count of messages that every note carries.
  [[nodiscard]] bool try_note(wire::NoteKind kind, std::uint64_t received, Bytes body = {});
  /// Notes that take this call arrive in order. Each takes a receive slot of a peer that may not be polling, so only so
  /// many go before a pong has shown them to be read.
  void queue_note(wire::NoteKind kind, std::uint64_t received, Bytes body = {});
  /// Returns whether none is left.
  bool post_notes(std::uint64_t received);
  [[nodiscard]] bool has_notes() const noexcept { return !notes_.empty(); }

  [[nodiscard]] bool needs_pong() const noexcept { return unread_notes_ >= most_unread_notes / 2; }
  /// One at a time, so that they cannot pile up at a peer that does not poll. False if one is under way.
  bool ping() noexcept { return !std::exchange(signs.is_pinged, true) && (owes_ping = true); }
  void on_pong() noexcept { unread_notes_ -= std::exchange(notes_before_ping_, 0); }

  /// The provider has given back what `post_copy` posted.
  void take_back(Slice& copy) noexcept;
  void disconnect() noexcept;

  static constexpr unsigned looks_to_suspect = 3;

  Bond& bond;
  Rail& rail;
  const std::uint32_t serial;  ///< The same at both ends. A later lane has a higher one.
  const std::size_t port;      ///< Its place among the bond's rails.
  heddle_connection* connection = nullptr;
  State state = State::connecting;
  bool may_open = false;  ///< The listener's end is ready for the dialler's word.
  bool was_open = false;
  bool is_barren = false;  ///< It was dropped with bulk data under way, and had never carried any.
  bool peer_has_stopped = false;
  bool takes_bulk = true;
  Status loss;  ///< Why it was dropped.

  Slices slices;  ///< In the order posted.
  bool needs_flush = false;
  unsigned unflushed = 0;  ///< Injected writes since the last flush.
  Load load;
  std::uint64_t last_pick = 0;
  std::uint64_t long_bytes = 0;  ///< For the next `got`.

  std::pmr::map<std::uint32_t, wire::Alias> aliases;  ///< Of the peer's exports.
  bool is_peers_main = false;
  std::pmr::list<std::uint32_t> to_announce;  ///< Of ours.
  bool owes_main = false;

  Signs signs;
  bool owes_ping = false;
  bool owes_pong = false;
  bool owes_got = false;

 private:
  struct Note {
    wire::NoteKind kind;
    std::vector<std::byte> body;
  };

  static constexpr unsigned most_unread_notes = 32;

  bool try_counted(wire::NoteKind kind, std::uint64_t received, Bytes body);

  Bonds& worker_;
  std::pmr::list<Note> notes_;
  unsigned staged_count_ = 0;
  unsigned unread_notes_ = 0;
  unsigned notes_before_ping_ = 0;
};

}  // namespace heddle::detail
