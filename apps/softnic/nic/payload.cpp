#include "nic/payload.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace softnic {

void Payload::make_room(size_t size) {
  if (storage_.size() < size) storage_.resize(size);
  data_ = MutableBytes{storage_}.first(size);
}

std::optional<Place> Payload::source_of(const Qp& qp, const Segment& segment) const {
  return translate(nic_, {qp, *qp.pd, 0, paged_operation(wqe_)}, segment.key, segment.address, segment.size);
}

bool Payload::keys_valid(const Qp& qp) const {
  return std::ranges::all_of(wqe_.segments,
                             [&](const Segment& s) { return !s.inline_data.empty() || source_of(qp, s); });
}

bool Payload::gather(const Qp& qp, size_t headroom) {
  make_room(headroom + wqe_.size);
  std::fill_n(data_.begin(), headroom, std::byte{});
  MutableBytes rest = data_.subspan(headroom);
  for (const Segment& segment : wqe_.segments) {
    if (!segment.inline_data.empty()) {
      std::ranges::copy(segment.inline_data, rest.begin());
    } else if (const auto from = source_of(qp, segment);
               !from || !from->read(qp.owner->memory, rest.first(segment.size))) {
      return false;
    }
    rest = rest.subspan(segment.size);
  }
  return true;
}

/// A WRITE or READ reaches a relaxed region in two attempts, the back half first. Its WQE holds up the queue
/// meanwhile, and the second attempt checks the keys and both QPs afresh.
bool Payload::land(Memory& memory, const Place& place, Bytes data) {
  if (wqe_.is_send() || wqe_.is_atomic()) return place.write(memory, data);
  const size_t front = data.size() / 2;
  if (!place.relaxed || front == 0 || landing_ == Landing::whole) return place.write_in_order(memory, data);
  if (landing_ == Landing::front) return place.write(memory, data.first(front));
  front_missing_ = true;
  return place.write(memory, data.subspan(front), front);
}

Status Payload::scatter(const Use& use, std::span<const Segment> list, bool may_use_cqe, const Cq& cq,
                        Completion& completion) {
  const Qp& to = use.qp;
  const bool in_cqe = may_use_cqe && !data_.empty() && data_.size() <= cq.entry_size / 2;
  Bytes rest = data_;
  for (const Segment& segment : list) {
    if (rest.empty()) break;
    if (segment.size == 0) {
      nic_.report.violation(to.owner->process, fmt::format("QP {:#x} receive {} has a zero-length data segment, which "
                                                           "means 2 GiB",
                                                           to.number(), completion.index));
      return Status::local_protection;
    }
    const Bytes piece = rest.first(std::min<size_t>(rest.size(), segment.size));
    const auto place = translate(nic_, use, segment.key, segment.address, piece.size());
    if (!place || (!in_cqe && !land(to.owner->memory, *place, piece))) return Status::local_protection;
    rest = rest.subspan(piece.size());
  }
  if (!rest.empty()) return Status::local_length;
  completion.scattered = in_cqe;
  if (in_cqe) std::ranges::copy(data_, completion.payload.begin());
  return Status::ok;
}

}  // namespace softnic
