// What a request does to the QP that it reaches.
#pragma once

#include "nic/payload.hpp"

namespace softnic {

/// The QP at that address, if it is ready and the sender's packets reach it.
Qp* find_listener(const Nic& nic, const Device& sender, ibv_qp_type type, uint32_t number, uint16_t lid);

/// A QP that refuses the request enters the error state.
class Responder {
 public:
  Responder(Nic& nic, const Origin& origin, const SendWqe& wqe, Payload& payload)
      : nic_(nic), origin_(origin), wqe_(wqe), payload_(payload) {}

  /// Whether an RC request can be taken now. This needs no payload.
  Status admit(Qp& peer);
  /// After `admit`. Advances the PSN, and leaves any result in the payload.
  Status carry_out(Qp& peer);
  /// Fills one of the receives, of which there must be one.
  Status receive(Qp& peer);

 private:
  Status refuse(Qp& peer, Status status, std::optional<ibv_event_type> event);
  Status refuse_unmapped(Qp& peer);
  bool packets_fit(const Qp& peer);
  bool can_serve(const DeviceAttributes& device) const;
  bool needs_receive() const;
  Status execute(Qp& peer);
  std::optional<Place> permitted_target(const Qp& peer) const;
  bool access(Memory& memory, const Place& place);

  Nic& nic_;
  Origin origin_;
  const SendWqe& wqe_;
  Payload& payload_;
};

}  // namespace softnic
