// UCX's side of the instruction counts. count-instructions.sh builds it when asked, and chooses its transport.
#include <ucp/api/ucp.h>

#include "rows.hpp"

namespace heddle::bench {
namespace {

constexpr ucp_request_param_t defaults{};

/// It lives as long as the process, and so frees nothing.
struct Side {
  Side() {
    const ucp_params_t wanted{.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG | UCP_FEATURE_RMA};
    const ucp_worker_params_t unlocked{.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                       .thread_mode = UCS_THREAD_MODE_SINGLE};
    require(ucp_init(&wanted, nullptr, &context) == UCS_OK, "cannot start UCX");
    require(ucp_worker_create(context, &unlocked, &worker) == UCS_OK, "cannot create a worker");
  }

  ucp_context_h context = nullptr;
  ucp_worker_h worker = nullptr;
};

class UcxLink {
 public:
  explicit UcxLink(bool on_mlx5) {
    ucp_address_t* address = nullptr;
    std::size_t size = 0;
    require(ucp_worker_get_address(receiver_.worker, &address, &size) == UCS_OK, "cannot get an address");
    const ucp_ep_params_t peer{.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address};
    require(ucp_ep_create(sender_.worker, &peer, &out_) == UCS_OK, "cannot create an endpoint");
    settle(ucp_ep_flush_nbx(out_, &defaults));
    // The first of each kind chooses its protocol, and need not end at once.
    std::uint64_t word = 0;
    settle(ucp_tag_send_nbx(out_, &word, sizeof word, tag, &defaults));
    settle(ucp_tag_recv_nbx(receiver_.worker, &word, sizeof word, tag, ~ucp_tag_t{0}, &defaults));
    if (!on_mlx5) return;
    expose_target();
    settle(ucp_put_nbx(out_, &word, sizeof word, reinterpret_cast<std::uintptr_t>(target_.data()), key_, &defaults));
    settle(ucp_ep_flush_nbx(out_, &defaults));
  }

  [[nodiscard]] const Words& target() const { return target_; }
  std::size_t progress_sender() { return ucp_worker_progress(sender_.worker); }
  std::size_t progress_receiver() { return ucp_worker_progress(receiver_.worker); }

  bool put(const std::uint64_t& value, std::size_t slot) {
    return !ucp_put_nbx(out_, &value, sizeof value, reinterpret_cast<std::uintptr_t>(&target_[slot]), key_, &defaults);
  }
  bool send(const std::uint64_t& value) { return !ucp_tag_send_nbx(out_, &value, sizeof value, tag, &defaults); }

  template <class Meanwhile>
  bool receive(std::uint64_t& into, Meanwhile meanwhile) {
    void* const request = post_receive(into);
    if (!UCS_PTR_IS_PTR(request)) return !request && info_.length == sizeof into;
    if (!meanwhile()) return false;
    ucs_status_t status = UCS_INPROGRESS;
    poll_until([&] { return (status = ucp_tag_recv_request_test(request, &info_)) != UCS_INPROGRESS; },
               [&] { progress_receiver(); });
    ucp_request_free(request);
    return status == UCS_OK && info_.length == sizeof into;
  }

  bool take_arrived(std::uint64_t& into) { return !post_receive(into) && info_.length == sizeof into; }

  bool flush_credits() {
    return finish(ucp_worker_flush_nbx(receiver_.worker, &defaults), [&] { progress_receiver(); });
  }

  template <class Meanwhile>
  bool flush(Meanwhile meanwhile) {
    void* const request = ucp_ep_flush_nbx(out_, &defaults);
    meanwhile();
    return finish(request, [&] { progress_sender(); });
  }

 private:
  template <class Poll>
  static bool finish(void* request, Poll poll) {
    if (!UCS_PTR_IS_PTR(request)) return !request;
    ucs_status_t status = UCS_INPROGRESS;
    poll_until([&] { return (status = ucp_request_check_status(request)) != UCS_INPROGRESS; }, poll);
    ucp_request_free(request);
    return status == UCS_OK;
  }

  void* post_receive(std::uint64_t& into) {
    return ucp_tag_recv_nbx(receiver_.worker, &into, sizeof into, tag, ~ucp_tag_t{0}, &with_info_);
  }

  void settle(void* request) {
    require(finish(request, [&] { (progress_sender(), progress_receiver()); }), "setting up failed");
  }

  void expose_target() {
    const ucp_mem_map_params_t range{.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                     .address = target_.data(),
                                     .length = sizeof target_};
    ucp_mem_h memory = nullptr;
    void* packed = nullptr;
    std::size_t size = 0;
    require(ucp_mem_map(receiver_.context, &range, &memory) == UCS_OK &&
                ucp_rkey_pack(receiver_.context, memory, &packed, &size) == UCS_OK &&
                ucp_ep_rkey_unpack(out_, packed, &key_) == UCS_OK,
            "cannot expose memory");
  }

  Side sender_;
  Side receiver_;
  Words target_{};
  ucp_tag_recv_info_t info_{};
  ucp_request_param_t with_info_{.op_attr_mask = UCP_OP_ATTR_FIELD_RECV_INFO, .recv_info = {.tag_info = &info_}};
  ucp_ep_h out_ = nullptr;
  ucp_rkey_h key_ = nullptr;
};

}  // namespace
}  // namespace heddle::bench

int main(int argc, char** argv) { return heddle::bench::run_rows<heddle::bench::UcxLink>(argc, argv); }
