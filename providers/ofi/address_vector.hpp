// The peers of one RDM endpoint. Connections to the same transport share its slot.
//
// efa numbers the messages between two endpoints, and starts again when an address is removed. If only one side has
// done that, later messages are dropped or held for ever. So on efa an address outlives its connections.
#pragma once

#include <list>
#include <map>

#include "domain.hpp"

namespace heddle::ofi {

class AddressVector {
 public:
  explicit AddressVector(const Domain& domain);

  fid* object() const noexcept { return &handle_->fid; }

  fi_addr_t acquire(const std::string& name);
  // Only once no work uses the slot, since fi_av_remove cancels nothing on most providers.
  void release(const std::string& name) noexcept;
  // Whether some peer can no longer talk to this endpoint, which should therefore be replaced when it can be.
  bool has_evicted() const noexcept { return has_evicted_; }
  // efa waits in fi_close for all that it has sent, which a stopped peer never takes. This makes it give up.
  void prepare_to_close() noexcept;

 private:
  struct Peer {
    fi_addr_t slot = FI_ADDR_NOTAVAIL;  // again once it is evicted
    size_t users = 0;
    std::list<Peer*>::iterator place{};
  };

  void remove(Peer& peer) noexcept;

  const Domain& domain_;
  Handle<fid_av> handle_;
  std::map<std::string, Peer> peers_;
  std::list<Peer*> used_;
  std::list<Peer*> kept_;  // without users, oldest first
  bool has_evicted_ = false;
};

}  // namespace heddle::ofi
