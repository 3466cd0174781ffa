#include "mlx5/path.hpp"

#include <cstring>

#include "mlx5/direct_connection.hpp"
#include "self_test.hpp"

namespace heddle::verbs::mlx5 {
namespace {

ibv_wc_status status_of(std::uint8_t syndrome) noexcept {
  switch (syndrome) {
    case MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR: return IBV_WC_LOC_LEN_ERR;
    case MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR: return IBV_WC_LOC_QP_OP_ERR;
    case MLX5_CQE_SYNDROME_LOCAL_PROT_ERR: return IBV_WC_LOC_PROT_ERR;
    case MLX5_CQE_SYNDROME_WR_FLUSH_ERR: return IBV_WC_WR_FLUSH_ERR;
    case MLX5_CQE_SYNDROME_MW_BIND_ERR: return IBV_WC_MW_BIND_ERR;
    case MLX5_CQE_SYNDROME_BAD_RESP_ERR: return IBV_WC_BAD_RESP_ERR;
    case MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR: return IBV_WC_LOC_ACCESS_ERR;
    case MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR: return IBV_WC_REM_INV_REQ_ERR;
    case MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR: return IBV_WC_REM_ACCESS_ERR;
    case MLX5_CQE_SYNDROME_REMOTE_OP_ERR: return IBV_WC_REM_OP_ERR;
    case MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR: return IBV_WC_RETRY_EXC_ERR;
    case MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR: return IBV_WC_RNR_RETRY_EXC_ERR;
    case MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR: return IBV_WC_REM_ABORT_ERR;
    default: return IBV_WC_GENERAL_ERR;
  }
}

Fault fault_in(const mlx5_cqe64& entry, bool send) noexcept {
  mlx5_err_cqe error{};
  std::memcpy(&error, &entry, sizeof error);
  return {be32toh(error.s_wqe_opcode_qpn) & number_mask, send, be16toh(error.wqe_counter), status_of(error.syndrome),
          error.vendor_err_synd};
}

class DirectTransport final : public Transport {
 public:
  explicit DirectTransport(const Setup& setup)
      : Transport(setup),
        entries_(take_completions(queues().device(), queues().completions())),
        slots_(take_receives(queues().device(), queues().receives(), queues().buffers())),
        domain_(queues().device()) {
    queues().choose_shape([&](std::uint32_t bytes) { return domain_.shape_for(setup.options.send_queue, bytes); });
  }
  ~DirectTransport() override { drop_connections(); }  // before their thread domain

  void refill() noexcept override { slots_.publish(); }

  bool has_completion() noexcept override { return entries_.has_entry(); }
  [[nodiscard]] bool is_known_empty() const noexcept { return !entries_.has_entry(); }

  [[gnu::always_inline]] Polled poll_completions(heddle_event* next, std::size_t limit) noexcept {
    const std::size_t taken = entries_.drain(limit, [&](const mlx5_cqe64& entry) { next = handle(next, entry); });
    return {next, taken, taken < limit};
  }

 private:
  std::unique_ptr<Connection> make_connection(void* owner) override {
    return std::make_unique<DirectConnection>(*this, domain_, owner);
  }

  void take_new_slots() noexcept override { slots_.extend(queues().buffers()); }

  void restart_receives() override {
    entries_.drain(queues().completion_entries(), [](const mlx5_cqe64&) {});
    slots_ = take_receives(queues().device(), queues().receives(), queues().buffers());
  }

  void request_event(std::uint32_t events) noexcept override { entries_.arm(events); }

  [[gnu::always_inline]] heddle_event* handle(heddle_event* next, const mlx5_cqe64& entry) noexcept {
    const std::uint8_t op_own = entry.op_own;
    const std::uint32_t queue_pair = be32toh(entry.sop_drop_qpn) & number_mask;
    if (op_own >> 4 == MLX5_CQE_RESP_SEND) {
      std::byte* slot = slots_.recycle(be16toh(entry.wqe_counter));
      gather(slot, entry, op_own);
      return on_message(next, queue_pair, slot, be32toh(entry.byte_cnt));
    }
    if (op_own >> 4 == MLX5_CQE_REQ) [[likely]]
      return on_sent(next, queue_pair, be16toh(entry.wqe_counter));
    handle_rare(entry);
    return next;
  }

  /// The device puts a short message in the CQE in place of its slot, and may reuse the CQE before it has been read.
  static void gather(std::byte* slot, const mlx5_cqe64& entry, std::uint8_t op_own) noexcept {
    const auto* bytes = reinterpret_cast<const std::byte*>(&entry);
    if (op_own & MLX5_INLINE_SCATTER_32) {
      std::memcpy(slot, bytes, 32);
    } else if (op_own & MLX5_INLINE_SCATTER_64) {
      std::memcpy(slot, bytes - 64, 64);
    }
  }

  [[gnu::cold, gnu::noinline]] void handle_rare(const mlx5_cqe64& entry) noexcept {
    const unsigned opcode = entry.op_own >> 4;
    switch (opcode) {
      case MLX5_CQE_REQ_ERR: return on_fault(fault_in(entry, true));
      case MLX5_CQE_RESP_ERR: slots_.recycle(be16toh(entry.wqe_counter)); return on_fault(fault_in(entry, false));
      case MLX5_CQE_RESP_WR_IMM:
      case MLX5_CQE_RESP_SEND_IMM:
      case MLX5_CQE_RESP_SEND_INV:  // no peer of ours sends these, but they take a slot
        slots_.recycle(be16toh(entry.wqe_counter));
        return on_fault({.queue_pair = be32toh(entry.sop_drop_qpn) & number_mask, .status = IBV_WC_REM_INV_REQ_ERR});
      default: return fail_device("wrote a completion with the unknown opcode " + std::to_string(opcode));
    }
  }

  CompletionRing entries_;
  ReceiveList slots_;
  ThreadDomain domain_;
};

}  // namespace

bool supports(const Device& device) noexcept { return mlx5dv_is_supported(device.context()->device); }

OpenPath open(const Setup& setup) {
  static const heddle_provider table = table_for<DirectTransport, DirectConnection>();
  OpenPath path{"mlx5", &table, std::make_unique<DirectTransport>(setup)};
  if (is_full_member(setup.route.partition.key)) {
    run_self_test(path);
  } else if (setup.options.path != "mlx5") {
    throw Failure(HEDDLE_CAUSE_SETTING,
                  "a limited member of a partition cannot reach itself to test the mlx5 path. Set verbs.path to mlx5 "
                  "to use it untested");
  }
  return path;
}

}  // namespace heddle::verbs::mlx5
