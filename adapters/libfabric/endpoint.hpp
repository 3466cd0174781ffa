#pragma once

#include <rdma/fi_endpoint.h>

#include "receives.hpp"
#include "sends.hpp"

namespace heddle::fabric {

/// What libfabric calls an endpoint: a worker, a listener, and a connection to each peer.
class Port : public fid_ep, public Domain::Member {
 public:
  static int check(const fi_info& info) noexcept;
  /// Throws `Error`.
  Port(Domain& its_domain, const fi_info& info, void* user);
  ~Port();

  std::size_t progress() noexcept { return remotes.progress(); }

  int bind(::fid& object, std::uint64_t flags);
  int enable();
  /// Delivers what has been sent. An error if injected messages were left. The caller must not hold the lock.
  int close_connections();

  Worker worker;
  Remotes remotes{worker, [this](Remote& remote) { sends.on_settled(remote); }};
  Sends sends{remotes};
  Receives receives{worker, remotes};

 private:
  void unbind() noexcept;
  void report() const;

  AddressVector* vector_ = nullptr;
};

// The calls that move data. Until an endpoint is enabled it has the same, and they fail.
fi_ops_msg* message_calls(bool is_enabled) noexcept;
fi_ops_tagged* tagged_calls(bool is_enabled) noexcept;

}  // namespace heddle::fabric
