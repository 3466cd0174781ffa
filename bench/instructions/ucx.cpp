// UCX's side of the instruction counts. count-instructions.sh builds it when asked.
#include <ucp/api/ucp.h>

#include <utility>

#include "bursts.hpp"
#include "polled.hpp"

namespace heddle::bench {
namespace {

constexpr ucp_request_param_t defaults{};

template <class Poll>
bool finish(void* request, Poll poll) {
  if (!UCS_PTR_IS_PTR(request)) return !request;
  ucs_status_t status = UCS_INPROGRESS;
  poll_until([&] { return (status = ucp_request_check_status(request)) != UCS_INPROGRESS; }, poll);
  ucp_request_free(request);
  return status == UCS_OK;
}

/// Only the software NIC and shared memory are allowed, so no traffic can leave this host.
ucp_config_t* config_for(const Row& row) {
  ucp_config_t* config = nullptr;
  require(ucp_config_read(nullptr, nullptr, &config) == UCS_OK, "cannot read UCX's settings");
  const auto set = [&](const char* name, const char* value) {
    require(ucp_config_modify(config, name, value) == UCS_OK, "UCX has refused a setting");
  };
  set("TLS", row.on_mlx5 ? "rc_x" : row.has("rendezvous") || row.has("get") ? "posix,cma" : "posix");
  set("FENCE_MODE", "weak");
  set("RNDV_THRESH", "32k");
  if (row.on_mlx5) {
    set("NET_DEVICES", "mlx5_0:1");
    // It would take the software NIC for too slow to spare a copy.
    set("ZCOPY_THRESH", "32k");
  }
  return config;
}

/// One thread, only the features that the row needs, and no handling of a peer's failure.
struct Side {
  explicit Side(const Row& row) {
    const std::uint64_t features = row.has("polled")    ? UCP_FEATURE_TAG | UCP_FEATURE_RMA
                                   : row.has("request") ? UCP_FEATURE_AM
                                   : row.is_one_sided() ? UCP_FEATURE_RMA
                                                        : UCP_FEATURE_TAG;
    const ucp_params_t wanted{.field_mask = UCP_PARAM_FIELD_FEATURES, .features = features};
    const ucp_worker_params_t unlocked{.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                       .thread_mode = UCS_THREAD_MODE_SINGLE};
    ucp_config_t* const config = config_for(row);
    require(ucp_init(&wanted, config, &context) == UCS_OK, "cannot start UCX");
    ucp_config_release(config);
    require(ucp_worker_create(context, &unlocked, &worker) == UCS_OK, "cannot create a worker");
  }
  Side(const Side&) = delete;
  Side& operator=(const Side&) = delete;
  ~Side() {
    ucp_worker_destroy(worker);
    if (memory) ucp_mem_unmap(context, memory);
    ucp_cleanup(context);
  }

  /// With no address, UCX allocates it.
  std::span<std::byte> map(void* address, std::size_t size) {
    const ucp_mem_map_params_t range{
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS,
        .address = address,
        .length = size,
        .flags = address ? 0U : UCP_MEM_MAP_ALLOCATE};
    ucp_mem_attr_t mapped{.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    require(ucp_mem_map(context, &range, &memory) == UCS_OK && ucp_mem_query(memory, &mapped) == UCS_OK,
            "cannot register memory");
    return {static_cast<std::byte*>(mapped.address), size};
  }

  ucp_context_h context = nullptr;
  ucp_worker_h worker = nullptr;
  ucp_mem_h memory = nullptr;
};

struct Pair {
  explicit Pair(const Row& row) : client(row), server(row) {
    ucp_address_t* address = nullptr;
    std::size_t size = 0;
    require(ucp_worker_get_address(server.worker, &address, &size) == UCS_OK, "cannot get an address");
    const ucp_ep_params_t peer{.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address};
    while (to_server.size() < row.peers()) {
      require(ucp_ep_create(client.worker, &peer, &to_server.emplace_back()) == UCS_OK, "cannot create an endpoint");
      settle(ucp_ep_flush_nbx(to_server.back(), &defaults));
    }
    ucp_worker_release_address(server.worker, address);
  }
  ~Pair() {
    for (const Side* side : {&client, &server}) settle(ucp_worker_flush_nbx(side->worker, &defaults));
    std::ranges::for_each(keys, ucp_rkey_destroy);
  }

  void settle(void* request) const {
    require(finish(request, [&] { (ucp_worker_progress(client.worker), ucp_worker_progress(server.worker)); }),
            "setting up or closing failed");
  }

  /// For the memory that the server has mapped.
  ucp_rkey_h key_for(ucp_ep_h peer) {
    void* packed = nullptr;
    std::size_t size = 0;
    require(ucp_rkey_pack(server.context, server.memory, &packed, &size) == UCS_OK &&
                ucp_ep_rkey_unpack(peer, packed, &keys.emplace_back()) == UCS_OK,
            "cannot make a key");
    ucp_rkey_buffer_release(packed);
    return keys.back();
  }

  Side client;
  Side server;
  std::vector<ucp_ep_h> to_server;
  std::vector<ucp_rkey_h> keys;
};

/// For bursts.hpp. Receives, gets and puts end in a callback, as does a send that has not ended at once.
class CallbackLink : public Ends {
 public:
  explicit CallbackLink(const Row& row) : size_(row.size), pair_(row) {
    use_heap(row);
    kernel_copies = row.has("get");
    if (row.is_registered()) {
      pair_.client.map(client_memory.data(), client_memory.size());
      server_memory = pair_.server.map(nullptr, row.memory_size());
      sending_.memh = pair_.client.memory;
      receiving_.memh = pair_.server.memory;
      for (ucp_request_param_t* each : {&sending_, &receiving_}) each->op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
    }
    if (row.is_one_sided()) sending_.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    for (std::size_t i = 0; i < row.burst(); ++i) {
      peers_[i] = pair_.to_server[i % row.peers()];
      if (row.is_one_sided()) keys_[i] = i < row.peers() ? pair_.key_for(peers_[i]) : keys_[0];
    }
    if (!row.has("request")) return;
    sending_.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    sending_.flags = UCP_AM_SEND_FLAG_REPLY | UCP_AM_SEND_FLAG_EAGER;
    set_handler(pair_.server, request_handler, serve);
    set_handler(pair_.client, reply_handler, on_reply);
  }

  std::size_t progress_client() { return ucp_worker_progress(pair_.client.worker); }
  std::size_t progress_server() { return ucp_worker_progress(pair_.server.worker); }
  void pass_time() {}

  void send(const Step& step) {
    posted(ucp_tag_send_nbx(peers_[step.index], step.at_client.data(), size_, step.sent_tag, &sending_));
  }
  void recv(const Step& step) {
    posted(
        ucp_tag_recv_nbx(pair_.server.worker, step.at_server.data(), size_, step.wanted_tag, step.mask, &receiving_));
  }
  void request(const Step& step) {
    posted(ucp_am_send_nbx(peers_[step.index], request_handler, &step.header, sizeof step.header, step.at_client.data(),
                           size_, &sending_));
  }
  void get(const Step& step) {
    posted(ucp_get_nbx(peers_[step.index], step.at_client.data(), size_, remote(step), keys_[step.index], &sending_));
  }
  void put(const Step& step) {
    posted(ucp_put_nbx(peers_[step.index], step.at_client.data(), size_, remote(step), keys_[step.index], &sending_));
  }

 private:
  static constexpr std::uint32_t with_callback = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;

  static std::uintptr_t remote(const Step& step) { return reinterpret_cast<std::uintptr_t>(step.at_server.data()); }

  void posted(void* request) {
    if (!UCS_PTR_IS_PTR(request)) note_end(!request);
  }

  void set_handler(const Side& side, unsigned id, ucp_am_recv_callback_t handler) {
    const ucp_am_handler_param_t wanted{
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = id,
        .cb = handler,
        .arg = this};
    require(ucp_worker_set_am_recv_handler(side.worker, &wanted) == UCS_OK, "cannot set a handler");
  }

  static void on_ended(void* request, ucs_status_t status, void* link) {
    static_cast<CallbackLink*>(link)->note_end(status == UCS_OK);
    ucp_request_free(request);
  }

  static void on_received(void* request, ucs_status_t status, const ucp_tag_recv_info_t* got, void* link) {
    auto& self = *static_cast<CallbackLink*>(link);
    self.note_end(status == UCS_OK && got->length == self.size_);
    ucp_request_free(request);
  }

  template <class Header>
  static Header header_of(const void* bytes, std::size_t size) {
    require(size == sizeof(Header), "a header has the wrong size");
    Header header;
    std::memcpy(&header, bytes, sizeof header);
    return header;
  }

  static ucs_status_t serve(void* link, const void* header_bytes, std::size_t header_size, void* payload,
                            std::size_t size, const ucp_am_recv_param_t* from) {
    static constexpr ucp_request_param_t replying{.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                                  .flags = UCP_AM_SEND_FLAG_COPY_HEADER};
    auto& self = *static_cast<CallbackLink*>(link);
    const auto header = header_of<RequestHeader>(header_bytes, header_size);
    require(size == self.size_, "a payload has the wrong size");
    std::memcpy(self.server_memory.data() + header.offset, payload, size);
    if (void* reply =
            ucp_am_send_nbx(from->reply_ep, reply_handler, &header.id, sizeof header.id, nullptr, 0, &replying)) {
      require(UCS_PTR_IS_PTR(reply), "a reply failed");
      ucp_request_free(reply);
    }
    return UCS_OK;
  }

  static ucs_status_t on_reply(void* link, const void* header, std::size_t header_size, void* /*payload*/,
                               std::size_t /*size*/, const ucp_am_recv_param_t* /*from*/) {
    static_cast<CallbackLink*>(link)->note_reply(header_of<std::uint64_t>(header, header_size));
    return UCS_OK;
  }

  std::size_t size_;
  Pair pair_;
  std::array<ucp_ep_h, most_peers> peers_{};
  std::array<ucp_rkey_h, most_peers> keys_{};
  ucp_request_param_t sending_{.op_attr_mask = with_callback, .cb = {.send = on_ended}, .user_data = this};
  ucp_request_param_t receiving_{.op_attr_mask = with_callback, .cb = {.recv = on_received}, .user_data = this};
};

using polled::tag;
using polled::Words;

/// For polled.hpp.
class PolledLink {
 public:
  explicit PolledLink(const Row& row) : pair_(row) {
    // The first of each kind chooses its protocol, and need not end at once.
    std::uint64_t word = 0;
    pair_.settle(ucp_tag_send_nbx(out_, &word, sizeof word, tag, &defaults));
    pair_.settle(ucp_tag_recv_nbx(pair_.server.worker, &word, sizeof word, tag, ~ucp_tag_t{0}, &defaults));
    if (!row.on_mlx5) return;
    pair_.server.map(target_.data(), sizeof target_);
    key_ = pair_.key_for(out_);
    const auto address = reinterpret_cast<std::uintptr_t>(target_.data());
    pair_.settle(ucp_put_nbx(out_, &word, sizeof word, address, key_, &defaults));
    pair_.settle(ucp_ep_flush_nbx(out_, &defaults));
  }

  [[nodiscard]] const Words& target() const { return target_; }
  std::size_t progress_sender() { return ucp_worker_progress(pair_.client.worker); }
  std::size_t progress_receiver() { return ucp_worker_progress(pair_.server.worker); }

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
    return finish(ucp_worker_flush_nbx(pair_.server.worker, &defaults), [&] { progress_receiver(); });
  }

  template <class Meanwhile>
  bool flush(Meanwhile meanwhile) {
    void* const request = ucp_ep_flush_nbx(out_, &defaults);
    meanwhile();
    return finish(request, [&] { progress_sender(); });
  }

 private:
  void* post_receive(std::uint64_t& into) {
    return ucp_tag_recv_nbx(pair_.server.worker, &into, sizeof into, tag, ~ucp_tag_t{0}, &with_info_);
  }

  Words target_{};
  Pair pair_;
  ucp_tag_recv_info_t info_{};
  ucp_request_param_t with_info_{.op_attr_mask = UCP_OP_ATTR_FIELD_RECV_INFO, .recv_info = {.tag_info = &info_}};
  ucp_ep_h out_ = pair_.to_server.front();
  ucp_rkey_h key_ = nullptr;
};

}  // namespace
}  // namespace heddle::bench

int main(int argc, char** argv) {
  using namespace heddle::bench;
  return for_each_row(argc, argv, [](const Row& row) {
    // What UCX lacks is left out.
    if (row.has("batch") || row.has("timeout") || row.has("await") || row.has("c")) return;
    if (row.has("call") || row.has("echo")) return;
    row.has("polled") ? polled::Loops<PolledLink>(row).run() : Bursts<CallbackLink>(row).run();
  });
}
