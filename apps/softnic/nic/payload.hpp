// The bytes of one request or of its result, between one process's memory and another's.
#pragma once

#include "nic/keys.hpp"

namespace softnic {

class Payload {
 public:
  /// Which part an attempt writes to a relaxed-ordering region.
  enum class Landing { whole, back, front };

  /// It starts empty, and keeps its bytes in `storage`.
  Payload(Nic& nic, const SendWqe& wqe, std::vector<std::byte>& storage, Landing landing)
      : nic_(nic), wqe_(wqe), storage_(storage), landing_(landing) {}

  MutableBytes data() const { return data_; }
  /// Has only the back half landed?
  bool front_missing() const { return front_missing_; }

  /// Sets its size, and keeps what the storage holds.
  void make_room(size_t size);
  bool keys_valid(const Qp& qp) const;
  /// Reads the WQE's buffers, behind `headroom` zero bytes.
  bool gather(const Qp& qp, size_t headroom = 0);
  bool land(Memory& memory, const Place& place, Bytes data);
  /// Puts the data into the buffers or, if it may and fits, into the CQE instead.
  Status scatter(const Use& use, std::span<const Segment> list, bool may_use_cqe, const Cq& cq, Completion& completion);

 private:
  std::optional<Place> source_of(const Qp& qp, const Segment& segment) const;

  Nic& nic_;
  const SendWqe& wqe_;
  std::vector<std::byte>& storage_;
  Landing landing_;
  MutableBytes data_;
  bool front_missing_ = false;
};

}  // namespace softnic
