// UCX, through UCP. It is a program of its own, since UCX patches libc as it loads. UCX_* variables set it up.
#include <ucp/api/ucp.h>

#include <cstring>
#include <memory>
#include <sstream>
#include <stdexcept>

#include "agents/loops.hpp"

namespace heddle::versus {

namespace {

void check(ucs_status_t status, const char* call) {
  if (status != UCS_OK) [[unlikely]]
    throw std::runtime_error(std::string(call) + ": " + ucs_status_string(status));
}

/// One thread, tags and active messages alone, and no handling of a peer's failure: all that UCP can be spared.
class UcpLink {
 public:
  /// The request, or null if the operation has ended.
  struct Slot {
    void* request = nullptr;
  };
  using Send = Slot;
  using Recv = Slot;

  explicit UcpLink(Agent& agent) {
    const ucp_params_t wanted{.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
                              .features = UCP_FEATURE_TAG | UCP_FEATURE_AM,
                              .estimated_num_eps = 1};
    ucp_context_h context = nullptr;
    check(ucp_init(&wanted, nullptr, &context), "ucp_init");
    context_.reset(context);

    const ucp_worker_params_t single{.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                     .thread_mode = UCS_THREAD_MODE_SINGLE};
    ucp_worker_h worker = nullptr;
    check(ucp_worker_create(context, &single, &worker), "ucp_worker_create");
    worker_.reset(worker);

    set_handler(request_handler, serve);
    set_handler(reply_handler, on_reply);
    connect(agent.swap(address()));
  }

  /// As ucx_perftest does, it tells UCP when to choose its protocols for bandwidth.
  void expect(const Trial& trial) {
    params_.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE;
    params_.memory_type = UCS_MEMORY_TYPE_HOST;
    if (trial.window > 1) params_.op_attr_mask |= UCP_OP_ATTR_FLAG_MULTI_SEND;
    if (trial.pattern == Pattern::request) params_.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    params_.flags = UCP_AM_SEND_FLAG_REPLY | UCP_AM_SEND_FLAG_EAGER;
  }

  void send(Slot& slot, Bytes data) { hold(slot, ucp_tag_send_nbx(peer_, data.data(), data.size(), tag, &params_)); }

  void recv(Slot& slot, MutableBytes buffer) {
    hold(slot, ucp_tag_recv_nbx(worker_.get(), buffer.data(), buffer.size(), tag, ~ucp_tag_t{0}, &params_));
  }

  void request(Slot& slot, const RequestHeader& header, Bytes payload) {
    hold(slot,
         ucp_am_send_nbx(peer_, request_handler, &header, sizeof header, payload.data(), payload.size(), &params_));
  }

  void wait(Slot& slot) {
    if (slot.request == nullptr) return;
    ucs_status_t status = UCS_OK;
    while ((status = ucp_request_check_status(slot.request)) == UCS_INPROGRESS) progress();
    ucp_request_free(std::exchange(slot.request, nullptr));
    check(status, "a transfer");
  }

  void progress() { ucp_worker_progress(worker_.get()); }

  Calls calls;

 private:
  static constexpr ucp_tag_t tag = 1;

  static void hold(Slot& slot, ucs_status_ptr_t result) {
    if (UCS_PTR_IS_ERR(result)) check(UCS_PTR_STATUS(result), "posting");
    slot.request = result;
  }

  void set_handler(unsigned id, ucp_am_recv_callback_t handler) {
    const ucp_am_handler_param_t wanted{
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = id,
        .cb = handler,
        .arg = this};
    check(ucp_worker_set_am_recv_handler(worker_.get(), &wanted), "ucp_worker_set_am_recv_handler");
  }

  template <class Header>
  Header header_of(const void* bytes, std::size_t size) {
    Header header{};
    if (size == sizeof header) {
      std::memcpy(&header, bytes, sizeof header);
    } else {
      calls.has_failed = true;
    }
    return header;
  }

  static ucs_status_t serve(void* link, const void* header, std::size_t header_size, void* payload, std::size_t size,
                            const ucp_am_recv_param_t* from) {
    static constexpr ucp_request_param_t replying{.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                                                  .memory_type = UCS_MEMORY_TYPE_HOST};
    auto& self = *static_cast<UcpLink*>(link);
    // A reply that must wait refers to its header, and no more than a window of them can wait.
    std::uint64_t& id = self.reply_headers_[self.calls.count % largest_window];
    id = self.header_of<RequestHeader>(header, header_size).id;
    std::memcpy(self.calls.into.data(), payload, std::min(size, self.calls.into.size()));
    void* const reply = ucp_am_send_nbx(from->reply_ep, reply_handler, &id, sizeof id, nullptr, 0, &replying);
    if (UCS_PTR_IS_ERR(reply)) self.calls.has_failed = true;
    if (UCS_PTR_IS_PTR(reply)) ucp_request_free(reply);
    self.calls.note(id);
    return UCS_OK;
  }

  static ucs_status_t on_reply(void* link, const void* header, std::size_t header_size, void* /*payload*/,
                               std::size_t /*size*/, const ucp_am_recv_param_t* /*from*/) {
    auto& self = *static_cast<UcpLink*>(link);
    self.calls.note(self.header_of<std::uint64_t>(header, header_size));
    return UCS_OK;
  }

  /// Its bytes, as numbers.
  [[nodiscard]] std::string address() const {
    ucp_address_t* bytes = nullptr;
    std::size_t length = 0;
    check(ucp_worker_get_address(worker_.get(), &bytes, &length), "ucp_worker_get_address");
    std::string text;
    for (const unsigned byte : std::span(reinterpret_cast<unsigned char*>(bytes), length)) {
      text += std::to_string(byte) + ' ';
    }
    ucp_worker_release_address(worker_.get(), bytes);
    return text;
  }

  void connect(const std::string& address) {
    std::vector<unsigned char> bytes;
    std::istringstream numbers(address);
    for (unsigned byte = 0; numbers >> byte;) bytes.push_back(byte);
    const ucp_ep_params_t remote{.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                 .address = reinterpret_cast<const ucp_address_t*>(bytes.data())};
    check(ucp_ep_create(worker_.get(), &remote, &peer_), "ucp_ep_create");
    Slot wired;
    hold(wired, ucp_worker_flush_nbx(worker_.get(), &params_));
    wait(wired);
  }

  std::unique_ptr<ucp_context, decltype(&ucp_cleanup)> context_{nullptr, ucp_cleanup};
  std::unique_ptr<ucp_worker, decltype(&ucp_worker_destroy)> worker_{nullptr, ucp_worker_destroy};
  ucp_ep_h peer_ = nullptr;  // the worker owns it
  ucp_request_param_t params_{};
  std::array<std::uint64_t, largest_window> reply_headers_{};
};

void ucx_agent(Agent& agent, std::span<char*> /*arguments*/) {
  UcpLink link(agent);
  Loops subject(link, agent.is_client());
  agent.serve(subject, ucp_get_version_string());
}

}  // namespace

}  // namespace heddle::versus

int main(int argc, char** argv) {
  return heddle::versus::Agent::main(std::span(argv, argc).subspan(1), heddle::versus::ucx_agent);
}
