// Queue pairs that are connected to their own port, and driven through plain libibverbs.
#pragma once

#include <infiniband/mlx5dv.h>

#include <chrono>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "queues.hpp"
#include "unforked_pages.hpp"

namespace heddle::verbs::assumptions {

/// How long a device may take over one step.
inline constexpr std::chrono::seconds patience{5};

/// Registered bytes.
struct Buffer {
  std::span<std::byte> bytes;
  std::uint64_t address;  ///< What the device calls the first.
  ibv_mr* region;

  [[nodiscard]] Buffer part(std::size_t offset, std::size_t length) const {
    return {bytes.subspan(offset, length), address + offset, region};
  }
  /// As many bytes, just past the end of the region, where any access is refused.
  [[nodiscard]] Buffer beyond_region() const { return {bytes, address + region->length, region}; }
  [[nodiscard]] ibv_sge segment() const { return {address, static_cast<std::uint32_t>(bytes.size()), region->lkey}; }

  void fill(std::uint8_t value) const;
  [[nodiscard]] bool is_all(std::uint8_t value) const;
};

/// The other side of a one-sided request.
struct Target {
  Target() = default;
  Target(std::uint64_t at, std::uint32_t with) : address(at), key(with) {}
  Target(const Buffer& buffer) : Target(buffer.address, buffer.region->rkey) {}

  std::uint64_t address = 0;
  std::uint32_t key = 0;
};

struct Pairs {
  ibv_qp& requester;
  ibv_qp& responder;
};

/// It owns all that it makes. Calls throw `Failure`. Used by one thread at a time.
class Rig {
 public:
  using Ticket = std::uint64_t;

  /// Opens the device anew, so that the events which it provokes reach no worker. `entry_size` is that of a ConnectX's
  /// CQEs, or 0 for the driver's choice.
  explicit Rig(const Setup& setup, std::uint32_t entry_size = 0);
  /// With queues of its own, on the context of `other`.
  static Rig beside(const Rig& other) { return {other.route_, other.options_, other.device_, 0}; }

  [[nodiscard]] const Device& device() const { return *device_; }
  [[nodiscard]] Options& options() { return options_; }

  /// Zeros that are open to reads and writes, and to what the IBV_ACCESS_* bits add.
  Buffer make_buffer(std::size_t length, unsigned access = 0, std::optional<std::uint64_t> address = {});
  ibv_mw& make_window();
  ibv_srq& make_shared_receives();
  /// In the INIT state. With IBV_QP_EX_WITH_* bits it also takes the ibv_wr_* calls.
  ibv_qp& make_pair(ibv_srq* receives = nullptr, std::uint64_t operations = 0);
  [[nodiscard]] Address address(ibv_qp& pair) const;
  void connect(ibv_qp& pair, const Address& own, const Address& peer) const;
  Pairs connect(ibv_qp& requester, ibv_qp& responder) const;
  Pairs connect() { return connect(make_pair(), make_pair()); }

  /// Every request is signalled.
  Ticket post(ibv_qp& pair, ibv_wr_opcode opcode, const Buffer& local, Target remote = {});
  Ticket post_atomic(ibv_qp& pair, ibv_wr_opcode opcode, const Buffer& result, Target word,
                     std::uint64_t compare_or_add, std::uint64_t swap = 0);
  Ticket post(ibv_qp& pair, ibv_send_wr request);
  /// To its shared queue, if it has one.
  Ticket post_receive(ibv_qp& pair, const Buffer& buffer);
  Ticket take_ticket() { return ++tickets_; }

  std::optional<ibv_wc> look_for(Ticket ticket, Clock::duration limit);
  ibv_wc await(Ticket ticket);
  /// Also throws if it completes with an error. `what` is such as "a write".
  ibv_wc complete(Ticket ticket, const char* what);

  void arm();
  [[nodiscard]] bool has_event(std::chrono::milliseconds limit) const;
  /// Reads and acknowledges the completion events that are there, and returns how many.
  unsigned take_events();
  /// The next error event of `pair`.
  std::optional<ibv_event_type> take_error_event(const ibv_qp& pair, std::chrono::milliseconds limit);

  // For a ConnectX.
  [[nodiscard]] mlx5dv_qp layout_of(ibv_qp& pair) const;
  [[nodiscard]] mlx5dv_srq layout_of(ibv_srq& receives) const;
  /// The size of a CQE, and whether the one that was polled last carried its data.
  struct Entry {
    std::uint32_t size;
    bool has_data;
  };
  [[nodiscard]] Entry last_entry() const;

 private:
  Rig(Route route, Options options, std::shared_ptr<Device> device, std::uint32_t entry_size);
  void expose(mlx5dv_obj object, mlx5dv_obj_type type) const;

  Route route_;
  Options options_;
  // Each is destroyed before those above it, which it may use.
  std::shared_ptr<Device> device_;
  Handle<ibv_comp_channel> channel_;
  Handle<ibv_cq> completions_;
  std::deque<UnforkedPages> pages_;
  std::vector<Handle<ibv_mr>> regions_;
  std::vector<Handle<ibv_mw>> windows_;
  std::vector<Handle<ibv_srq>> shared_receives_;
  std::vector<Handle<ibv_qp>> pairs_;

  Ticket tickets_ = 0;
  std::uint32_t polled_ = 0;
  std::vector<ibv_wc> unclaimed_;
};

/// Such as "remote access error".
inline std::string status_text(const ibv_wc& completion) { return ibv_wc_status_str(completion.status); }

/// Appends to a list that is split by commas.
inline void add_item(std::string& list, const std::string& item) { list += (list.empty() ? "" : ", ") + item; }

}  // namespace heddle::verbs::assumptions
