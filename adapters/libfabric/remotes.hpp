#pragma once

#include <map>
#include <optional>

#include "address_vector.hpp"
#include "posts.hpp"

namespace heddle::fabric {

/// Another endpoint, or this one, and the connection to it.
struct Remote {
  enum class State : std::uint8_t { idle, dialling, awaited, connected, failed };

  Endpoint out;   ///< Empty until it is connected, and no send waits.
  Endpoint in;    ///< The same connection, unless that leads to this very endpoint.
  Endpoint link;  ///< What `out` will be.
  Name name;
  State state = State::idle;
  Status failure;
  std::optional<ExpectedPeer> expected;
  PostQueue waiting;  ///< Sends.
  Canceller timer;
};

/// Connects an endpoint to its peers, each at its first use, and keeps one connection for each.
///
/// If two dial each other at once, the one with the lower name wins: its listener refuses the other, which then waits.
/// Only a connection shows that a peer has died, so the one that waits knocks now and then.
class Remotes {
 public:
  /// `on_settled` is told of each that has been connected, or has failed. Throws `Error`.
  Remotes(Worker& worker, std::function<void(Remote&)> on_settled);

  [[nodiscard]] const Name& own_name() const noexcept { return own_; }

  /// Null unless it has been used.
  [[nodiscard]] Remote* known(fi_addr_t address) const noexcept {
    return address < by_address_.size() ? by_address_[address] : nullptr;
  }
  /// Begins to connect, if that is new. Null if there is no such address. Throws `Error`.
  Remote* use(fi_addr_t address) {
    Remote* const remote = known(address);
    return remote ? remote : use_first(address);
  }
  void forget(fi_addr_t address) noexcept;

  /// A turn of the worker's, after which new connections are taken in.
  std::size_t progress() noexcept {
    const std::size_t events = worker_.progress();
    if (events != 0) take_accepted();
    return events;
  }
  /// For the report: each provider and path in use, and how many peers it has.
  [[nodiscard]] std::map<std::string, std::size_t> paths() const;

  const AddressVector* vector = nullptr;

 private:
  Remote* use_first(fi_addr_t address);
  Remote& named(std::string_view name);
  std::optional<std::string> screen(std::string_view greeting);
  void take_accepted() noexcept {
    if (accept_.ready()) [[unlikely]]
      take_all_accepted();
  }
  void take_all_accepted() noexcept;
  void dial(Remote& remote, bool only_knocks);
  void knock_later(Remote& remote);
  void on_dialled(Remote& remote, const Status& status, Endpoint endpoint);
  void settle(Remote& remote, Endpoint link, const Status& failure);

  Worker& worker_;
  std::function<void(Remote&)> on_settled_;
  Name own_;
  std::map<std::string, Remote, std::less<>> by_name_;
  std::vector<Remote*> by_address_;
  Listener listener_;
  Operation<Endpoint> accept_;
};

}  // namespace heddle::fabric
