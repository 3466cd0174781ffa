#include "address_vector.hpp"

namespace heddle::ofi {
namespace {

// Each costs efa a reorder buffer, and may hold one of the card's address handles.
constexpr size_t most_kept_addresses = 4096;

}  // namespace

AddressVector::AddressVector(const Domain& domain) : domain_{domain} {
  fi_av_attr attributes{.type = domain.info().domain_attr->av_type};
  domain.check(fi_av_open(domain.get(), &attributes, Out{handle_}, nullptr), "fi_av_open");
}

fi_addr_t AddressVector::acquire(const std::string& name) {
  std::list<Peer*> place(1);
  const auto [entry, is_new] = peers_.try_emplace(name);
  Peer& peer = entry->second;
  if (is_new) {
    const int result = fi_av_insert(handle_.get(), name.data(), 1, &peer.slot, 0, nullptr);
    if (result != 1) {
      peers_.erase(entry);
      domain_.fail(result < 0 ? -result : FI_EADDRNOTAVAIL, "fi_av_insert of the peer's address");
    }
    place.front() = &peer;
    peer.place = place.begin();
    used_.splice(used_.end(), place);
  } else if (peer.slot == FI_ADDR_NOTAVAIL) {
    throw Failure{HEDDLE_CAUSE_LIMIT,
                  "{} remembers the last {} workers that it was connected to, and cannot talk again to one from "
                  "before those. Use a new worker on either side",
                  domain_.label(), most_kept_addresses};
  } else if (peer.users == 0) {
    used_.splice(used_.end(), kept_, peer.place);
  }
  ++peer.users;
  return peer.slot;
}

void AddressVector::release(const std::string& name) noexcept {
  const auto entry = peers_.find(name);
  Peer& peer = entry->second;
  if (--peer.users > 0) return;
  if (!domain_.is("efa")) {
    remove(peer);
    used_.erase(peer.place);
    peers_.erase(entry);
    return;
  }
  kept_.splice(kept_.end(), used_, peer.place);
  if (kept_.size() <= most_kept_addresses) return;
  remove(*kept_.front());
  kept_.pop_front();
  has_evicted_ = true;
}

void AddressVector::prepare_to_close() noexcept {
  if (!domain_.is("efa")) return;
  for (auto& [name, peer] : peers_) {
    if (peer.slot != FI_ADDR_NOTAVAIL) remove(peer);
  }
}

void AddressVector::remove(Peer& peer) noexcept {
  fi_av_remove(handle_.get(), &peer.slot, 1, 0);
  peer.slot = FI_ADDR_NOTAVAIL;
}

}  // namespace heddle::ofi
