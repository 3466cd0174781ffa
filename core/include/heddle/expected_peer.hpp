#pragma once

#include <memory>
#include <string_view>

#include "heddle/endpoint.hpp"
#include "heddle/export.hpp"
#include "heddle/worker.hpp"

namespace heddle {

namespace detail {
struct ExpectedState;
}

/// A peer that has yet to connect, or to be connected to. Receives from it can be posted already, and keep their place
/// among the worker's others, as MPI's order needs. It dials nothing. Used on its worker's thread. It may outlive its
/// worker: its operations are then empty.
///
/// It stands for the worker's next connection that has its name: the greeting of one that is accepted, or the
/// `peer_name` of one that is dialled. That happens before any message of the connection is matched.
class HEDDLE_API ExpectedPeer {
 public:
  /// Throws `Error` if the name is empty, or the worker expects it already.
  ExpectedPeer(Worker& worker, std::string_view name);
  ExpectedPeer(const ExpectedPeer&) = delete;
  ExpectedPeer& operator=(const ExpectedPeer&) = delete;
  /// Cancels the receives that wait for the connection.
  ~ExpectedPeer();

  /// Empty until it has connected.
  [[nodiscard]] const Endpoint& endpoint() const noexcept;

  /// Once it has connected, these are its endpoint's.
  Operation<Received> recv(Match match, MutableBytes buffer) noexcept;
  Operation<Received> recv(Match match, Scatter buffers) noexcept;

  /// Unless it has connected, its receives fail with this, later ones too, and it is expected no more.
  void give_up(const Status& why) noexcept;

 private:
  std::unique_ptr<detail::ExpectedState> state_;
};

}  // namespace heddle
