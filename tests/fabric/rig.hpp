// Endpoints of the provider "heddle", reached through libfabric's public API alone.
#pragma once

#include <doctest/doctest.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#include <array>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace heddle::test {

inline constexpr int patience_ms = 60'000;

struct CloseFid {
  void operator()(fi_info* info) const { fi_freeinfo(info); }
  void operator()(auto* object) const { CHECK(fi_close(&object->fid) == 0); }
};
template <class T>
using Owned = std::unique_ptr<T, CloseFid>;
using Address = std::array<char, 64>;
/// A success has `err` 0.
using Completion = fi_cq_err_entry;

/// Hints that the provider takes.
Owned<fi_info> usual_hints();
/// Null if the provider refuses them.
Owned<fi_info> offer_for(const fi_info& hints);
/// Differs from place to place, and from seed to seed.
std::string text_of(std::size_t size, std::size_t seed = 0);

/// An endpoint, with one queue for both directions and a counter for each.
struct Rank {
  [[nodiscard]] Address address() const;
  /// Moves one completion to `seen`, if there is one.
  void poll();

  // These must be accepted. The buffer's address is the context.
  void send(fi_addr_t to, std::uint64_t tag, const std::string& text) const;
  void receive(fi_addr_t from, std::uint64_t tag, std::string& room, std::uint64_t ignore = 0) const;

  Owned<fid_cq> queue;
  Owned<fid_cntr> sent;
  Owned<fid_cntr> received;
  Owned<fid_ep> endpoint;
  std::deque<Completion> seen;
};

/// Endpoints of one domain, none yet connected. Each one's index is its `fi_addr_t`.
class Job {
 public:
  explicit Job(std::size_t size = 2, std::uint64_t queue_flags = 0);

  Rank& operator[](std::size_t rank) { return ranks_.at(rank); }
  fid_ep* endpoint(std::size_t rank) { return ranks_.at(rank).endpoint.get(); }
  fi_addr_t insert(const Address& address);

  // These poll every endpoint, and fail the test when patience runs out.
  void until(const std::function<bool()>& is_done);
  Completion next(std::size_t rank);
  /// Repeats a call while it gives -FI_EAGAIN. It must then succeed.
  void retry(const std::function<ssize_t()>& call);
  /// Passes one message, so all that was sent before it has arrived. Its completion must be the next at `to`.
  void pass_marker(std::size_t from, std::size_t to);

 private:
  Owned<fid_fabric> fabric_;
  Owned<fid_domain> domain_;
  Owned<fid_av> addresses_;
  std::vector<Rank> ranks_;
};

}  // namespace heddle::test
