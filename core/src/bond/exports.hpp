#pragma once

#include <boost/intrusive/set.hpp>

#include "bond/lane_set.hpp"

namespace heddle::detail {

class Exports;

/// What a peer calls the first byte of some memory, on one rail.
struct RemoteName {
  std::uint64_t address = 0;
  std::uint64_t key = 0;
  bool takes_atomics = false;
};

/// A region, which has registrations of its own.
class Exportable {
 public:
  /// The registration lasts until the export is closed. Throws `Error`.
  virtual RemoteName register_for(const BondedLane& lane, const LaneSet& lanes, MutableBytes part) = 0;

 protected:
  ~Exportable() = default;
};

/// Memory that the peer of a bond may reach: the buffer of a long send, or the range of a key.
struct Exported {
  MutableBytes memory;
  std::uint32_t access = HEDDLE_ACCESS_REMOTE_READ;
  Exportable* region = nullptr;  ///< Null for a send.
  bool may_use_windows = true;
  bool has_device_atomics = false;
};

/// To the protocols it is a window, whatever it takes on each lane.
struct Export : heddle_window,
                Hook<Export>,
                boost::intrusive::set_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>,
                Exported {
  /// The way in through one lane.
  struct Entrance {
    BondedLane* lane;
    Lease lease;  ///< Empty if the region has the registration.
    bool is_window = false;
    bool is_closed = false;
    bool has_alias = false;
  };

  Exports* exports = nullptr;
  std::uint32_t number = 0;
  std::vector<Entrance> entrances;
  bool is_closed = false;
  Work* closer = nullptr;
  unsigned windows_closing = 0;
};

/// Lets the peer of a bond reach our memory on every lane.
///
/// A key holds what the main lane called the memory when the key was made. Every other lane carries its own alias,
/// behind the window that it has opened for it. A large export gets one on each lane at once, so the peer can stripe
/// without our progress. A small one gets one only from a lane that becomes the main one.
class Exports {
 public:
  explicit Exports(LaneSet& lanes) noexcept : lanes_(lanes) {}

  /// `lease` and `name` are what the protocol has got for the main lane, if that is open, and the lease may be empty.
  /// Afterwards it is that of the export's window. False if memory has run out, and then the connection fails.
  bool adopt(const Exported& what, Lease& lease, bool is_window, RemoteName name) noexcept;

  /// Like a provider's `close_window`. Throws if memory runs out.
  void close(Export& exported, Work& context);
  /// Closes it if that needs no work, and returns whether it has.
  static bool try_close(const Lease& lease) noexcept;
  /// The provider has given back the closing of a window.
  void on_closed(Slice& closing) noexcept;

  // These throw if memory runs out.

  void on_opened(BondedLane& lane);
  /// Also whenever another lane has gone, since the main one may then have to take over the atomics.
  void on_main(BondedLane& lane, bool is_new);
  /// Returns whether some is left to do.
  bool pump();

  /// The lane has been disconnected.
  void on_dropped(const BondedLane& lane) noexcept;

 private:
  struct Number {
    using type = std::uint32_t;  // NOLINT(readability-identifier-naming): Boost's name
    const type& operator()(const Export& exported) const noexcept { return exported.number; }
  };

  static void free(heddle_window* window) noexcept;
  [[nodiscard]] bool suits_every_lane(const Export& exported) const noexcept;
  bool announce_all(BondedLane& lane);
  bool announce(Export& exported, BondedLane& lane);
  std::optional<RemoteName> open(Export& exported, Export::Entrance& entrance, bool& is_full);
  bool close_windows(Export& exported);
  void end_if_closed(Export& exported) noexcept;

  LaneSet& lanes_;
  WindowPool windows_{free};
  Spares<Export> spares_;
  boost::intrusive::set<Export, boost::intrusive::key_of_value<Number>, boost::intrusive::constant_time_size<false>>
      all_;
  List<Export, Export> closing_;  ///< Those with windows whose closing has yet to be posted.
  std::uint32_t last_number_ = 0;
  Clock::time_point refused_since_;
};

}  // namespace heddle::detail
