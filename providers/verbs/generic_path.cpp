#include "generic_path.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <utility>
#include <vector>

#include "common/copy.hpp"
#include "receive_requests.hpp"

namespace heddle::verbs::generic {
namespace {

/// Marks the id of a send request. An error completion has no other field that says which queue it is from.
constexpr std::uint64_t send_mark = std::uint64_t{1} << 32;
constexpr std::size_t batch_size = 32;

ibv_sge segment(const void* data, std::size_t length, std::uint64_t key = 0) noexcept {
  return {reinterpret_cast<std::uintptr_t>(data), static_cast<std::uint32_t>(length), static_cast<std::uint32_t>(key)};
}

ibv_send_wr request(ibv_wr_opcode opcode, std::span<ibv_sge> segments, std::uint64_t remote_address = 0,
                    std::uint64_t remote_key = 0) noexcept {
  ibv_send_wr result{.sg_list = segments.data(), .num_sge = static_cast<int>(segments.size()), .opcode = opcode};
  result.wr.rdma = {remote_address, static_cast<std::uint32_t>(remote_key)};
  return result;
}

/// Rings the doorbell for every post, whatever its flags.
class GenericConnection final : public Connection {
 public:
  using Connection::Connection;
  using Connection::ring;

  heddle_result inject(heddle_header header, const void* payload, std::size_t length, std::uint32_t) noexcept {
    std::array segments{segment(&header, sizeof header), segment(payload, length)};
    // To some devices an empty segment is one of 2 GiB.
    return post_inline(request(IBV_WR_SEND, std::span(segments).first(length == 0 ? 1 : 2)));
  }

  /// Joins the parts here, since a third segment would enlarge every WQE of the queue pair on some devices.
  heddle_result inject_pair(heddle_header header, const void* first, std::size_t first_length, const void* second,
                            std::size_t second_length) noexcept {
    std::array<std::byte, max_inline> joined;
    copy_bytes(joined.data(), static_cast<const std::byte*>(first), first_length);
    copy_bytes(joined.data() + first_length, static_cast<const std::byte*>(second), second_length);
    return inject(header, joined.data(), first_length + second_length, 0);
  }

  heddle_result inject_write(const void* data, std::size_t length, std::uint64_t address, std::uint64_t key,
                             std::uint32_t) noexcept {
    std::array segments{segment(data, length)};
    return post_inline(request(IBV_WR_RDMA_WRITE, segments, address, key));
  }

  heddle_result send(const heddle_work& work) noexcept { return post_work(IBV_WR_SEND, work); }
  heddle_result write(const heddle_work& work) noexcept { return post_work(IBV_WR_RDMA_WRITE, work); }
  heddle_result read(const heddle_work& work) noexcept { return post_work(IBV_WR_RDMA_READ, work); }

  /// libibverbs takes the operands in the host's byte order.
  heddle_result atomic(const heddle_work& work, heddle_atomic_kind kind, std::uint64_t operand,
                       std::uint64_t expected) noexcept {
    if (const heddle_result admitted = admit(); admitted != HEDDLE_OK) return admitted;
    const bool adds = kind == HEDDLE_ATOMIC_FETCH_ADD;
    std::array segments{segment(work.data, sizeof operand, work.registration->local_key)};
    ibv_send_wr change = request(adds ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP, segments);
    change.wr.atomic = {.remote_addr = work.remote_address,
                        .compare_add = adds ? operand : expected,
                        .swap = adds ? 0 : operand,
                        .rkey = static_cast<std::uint32_t>(work.remote_key)};
    return post_signalled(change, work.context);
  }

  heddle_result flush(void* context) noexcept { return read(flush_work(context)); }

 private:
  void post_marker() noexcept override { post_signalled(request(IBV_WR_RDMA_WRITE, {}), nullptr); }
  void post_probe() noexcept override { flush(nullptr); }

  heddle_result post_bind(const Binding& binding, std::uint32_t) noexcept override {
    ibv_send_wr bind = request(IBV_WR_BIND_MW, {});
    bind.bind_mw = {binding.window, binding.key, {binding.region, binding.address, binding.length, 0}};
    if (binding.readable) bind.bind_mw.bind_info.mw_access_flags |= IBV_ACCESS_REMOTE_READ;
    if (binding.writable) bind.bind_mw.bind_info.mw_access_flags |= IBV_ACCESS_REMOTE_WRITE;
    return post_without_event(bind);
  }

  heddle_result post_invalidate(std::uint32_t key, void* context) noexcept override {
    if (const heddle_result admitted = admit(); admitted != HEDDLE_OK) return admitted;
    ibv_send_wr invalidate = request(IBV_WR_LOCAL_INV, {});
    invalidate.invalidate_rkey = key;
    return post_signalled(invalidate, context);
  }

  heddle_result post_inline(ibv_send_wr inlined) noexcept {
    inlined.send_flags = IBV_SEND_INLINE;
    return post_without_event(inlined);
  }

  heddle_result post_without_event(ibv_send_wr& ready) noexcept {
    if (window().unsignalled_room() == 0) {
      const heddle_result admitted = admit();
      return admitted == HEDDLE_OK ? post_signalled(ready, nullptr) : admitted;
    }
    if (!post(ready)) return HEDDLE_FAILED;
    window().push_unsignalled(1);
    return HEDDLE_OK;
  }

  heddle_result post_work(ibv_wr_opcode opcode, const heddle_work& work) noexcept {
    if (const heddle_result admitted = admit(); admitted != HEDDLE_OK) return admitted;
    std::array segments{segment(work.data, work.length, work.registration->local_key)};
    return post_signalled(request(opcode, segments, work.remote_address, work.remote_key), work.context);
  }

  heddle_result post_signalled(ibv_send_wr signalled, void* context) noexcept {
    signalled.send_flags |= IBV_SEND_SIGNALED;
    if (!post(signalled)) return HEDDLE_FAILED;
    window().push_signalled(1, context);
    return HEDDLE_OK;
  }

  bool post(ibv_send_wr& ready) noexcept {
    ready.wr_id = send_mark | window().head();
    ibv_send_wr* rejected = nullptr;
    const int error = ibv_post_send(queue_pair(), &ready, &rejected);
    if (error != 0) [[unlikely]]
      fail({HEDDLE_CAUSE_OTHER, "ibv_post_send failed: " + errno_text(error)});
    return error == 0;
  }
};

/// All but the receive slots. `Final` has those, with `refill`, and `take_slot` for each receive completion.
template <class Final>
class GenericTransport : public Transport {
 public:
  Polled poll_completions(heddle_event* next, std::size_t limit) noexcept {
    limit = std::min(limit, batch_.size());
    const std::size_t held = std::exchange(held_, 0);
    const std::size_t count = held + take(std::span(batch_).subspan(held, limit - held));
    for (const ibv_wc& completion : std::span(batch_).first(count)) next = handle(next, completion);
    return {next, count, count < limit};
  }

 private:
  friend Final;
  explicit GenericTransport(const Setup& setup) : Transport(setup) {
    queues().choose_shape([&](std::uint32_t inline_bytes) {
      return QueueShape{.domain = queues().device().queue_domain(),
                        .requests = queues().options().send_queue,
                        .segments = inline_bytes == 0 ? 1U : 2U,
                        .inline_bytes = inline_bytes,
                        .receives = queues().own_slots(),
                        .window = queues().options().send_queue};
    });
  }

  std::unique_ptr<Connection> make_connection(void* owner) override {
    return std::make_unique<GenericConnection>(*this, owner);
  }

  void request_event(std::uint32_t) noexcept override {
    if (const int error = ibv_req_notify_cq(queues().completions(), 0)) fail_device("refuses to notify", error);
  }

  /// libibverbs cannot look without taking, so what it finds is held for the next `poll_completions`.
  bool has_completion() noexcept override {
    if (held_ == 0) held_ = take(std::span(batch_).first(1));
    return held_ != 0;
  }

  std::size_t take(std::span<ibv_wc> into) noexcept {
    const int count = ibv_poll_cq(queues().completions(), static_cast<int>(into.size()), into.data());
    if (count < 0) [[unlikely]]
      fail_device("has a completion queue that cannot be polled");
    return std::max(count, 0);
  }

  heddle_event* handle(heddle_event* next, const ibv_wc& completion) noexcept {
    const bool send = (completion.wr_id & send_mark) != 0;
    const auto index = static_cast<std::uint16_t>(completion.wr_id);
    const std::byte* slot = send ? nullptr : static_cast<Final&>(*this).take_slot(completion.qp_num, index);
    if (completion.status != IBV_WC_SUCCESS) [[unlikely]] {
      on_fault({completion.qp_num, send, index, completion.status, completion.vendor_err});
      return next;
    }
    if (send) return on_sent(next, completion.qp_num, index);
    if (completion.opcode == IBV_WC_RECV) [[likely]] {
      return on_message(next, completion.qp_num, slot, completion.byte_len);
    }
    // A write with immediate data takes a slot too, but its length says nothing about the slot.
    on_fault({.queue_pair = completion.qp_num, .status = IBV_WC_REM_INV_REQ_ERR});
    return next;
  }

  std::array<ibv_wc, batch_size> batch_{};
  std::size_t held_ = 0;
};

class SharingTransport final : public GenericTransport<SharingTransport> {
 public:
  explicit SharingTransport(const Setup& setup) : GenericTransport(setup), requests_(queues().buffers()) {
    if (const int error = post_receives()) queues().device().refuse("post receives", error);
  }

  void refill() noexcept override {
    if (!requests_.any_spent()) return;
    if (const int error = post_receives()) [[unlikely]]
      fail_device("refuses receives", error);
  }

  const std::byte* take_slot(std::uint32_t, std::uint32_t index) noexcept {
    requests_.recycle(index);
    return queues().buffers().slot(index);
  }

 private:
  void take_new_slots() noexcept override { requests_.extend(queues().buffers()); }

  void restart_receives() override {
    for (std::size_t left = queues().completion_entries(); left != 0 && has_completion(); --left) held_ = 0;
    requests_.recycle_all();
  }

  int post_receives() noexcept {
    ibv_recv_wr* rejected = nullptr;
    return ibv_post_srq_recv(queues().receives(), requests_.take_spent(), &rejected);
  }

  ReceiveRequests requests_;
};

/// For a device without a shared receive queue.
class SeparateTransport final : public GenericTransport<SeparateTransport> {
 public:
  explicit SeparateTransport(const Setup& setup) : GenericTransport(setup) { spent_.reserve(batch_size); }

  void refill() noexcept override {
    for (const Spent& spent : spent_) {
      const int error = spent.queue->refill();
      if (Connection* connection = error != 0 ? find(spent.queue_pair) : nullptr) {
        connection->fail(
            failure_from([&] { return Failure(HEDDLE_CAUSE_OTHER, "ibv_post_recv failed: " + errno_text(error)); }));
      }
    }
    spent_.clear();
  }

  const std::byte* take_slot(std::uint32_t queue_pair, std::uint32_t index) noexcept {
    const Connection* connection = find(queue_pair);
    if (!connection) return nullptr;
    const std::shared_ptr<OwnReceives>& queue = connection->receives();
    if (!queue->needs_refill()) spent_.push_back({queue_pair, queue});
    return queue->take(index);
  }

 private:
  struct Spent {
    std::uint32_t queue_pair;
    std::shared_ptr<OwnReceives> queue;
  };

  std::vector<Spent> spent_;  // the queues that have slots in the last batch
};

}  // namespace

const heddle_provider& table() noexcept {
  static const heddle_provider instance = table_for<SharingTransport, GenericConnection>();
  return instance;
}

OpenPath open(const Setup& setup) {
  if (setup.device->shares_receives()) return {"generic", &table(), std::make_unique<SharingTransport>(setup)};
  static const heddle_provider separate = table_for<SeparateTransport, GenericConnection>();
  return {"generic", &separate, std::make_unique<SeparateTransport>(setup)};
}

}  // namespace heddle::verbs::generic
