#include "rig.hpp"

#include <poll.h>

#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>

namespace rig {
namespace {

template <class T>
T* made(T* handle, const char* what) {
  require(handle != nullptr, what);
  return handle;
}

ibv_context* open_softnic(std::string_view name) {
  require(std::getenv("SOFTNIC_FABRIC") != nullptr, "running under heddle-softnic");
  const Owned<ibv_device*, ibv_free_device_list> devices{ibv_get_device_list(nullptr)};
  ibv_device** device = made(devices.get(), "ibv_get_device_list");
  while (*device && ibv_get_device_name(*device) != name) ++device;
  return made(ibv_open_device(made(*device, "finding the device")), "ibv_open_device");
}

bool readable(int fd, std::chrono::milliseconds limit) {
  pollfd watched{.fd = fd, .events = POLLIN};
  return ::poll(&watched, 1, static_cast<int>(limit.count())) == 1;
}

void modify(const Qp& qp, ibv_qp_attr attributes, int mask) {
  require(ibv_modify_qp(qp.get(), &attributes, IBV_QP_STATE | mask) == 0, "ibv_modify_qp");
}

}  // namespace

void require(bool condition, const char* what) {
  if (!condition) throw std::runtime_error(std::string{what} + " failed; errno: " + std::strerror(errno));
}

int free_thread_domain(ibv_td* domain) { return ibv_dealloc_td(domain); }
int free_window(ibv_mw* window) { return ibv_dealloc_mw(window); }

Device::Device(const Options& chosen) : options(chosen), memory(1 << 16), context(open_softnic(chosen.name)) {
  pd.reset(made(ibv_alloc_pd(context.get()), "ibv_alloc_pd"));
  if (options.thread_domain) {
    ibv_td_init_attr none{};
    thread_domain.reset(made(ibv_alloc_td(context.get(), &none), "ibv_alloc_td"));
    ibv_parent_domain_init_attr parent{.pd = pd.get(), .td = thread_domain.get()};
    parent_domain.reset(made(ibv_alloc_parent_domain(context.get(), &parent), "ibv_alloc_parent_domain"));
  }
  mr.reset(made(ibv_reg_mr(pd.get(), memory.data(), memory.size(), all_rights), "ibv_reg_mr"));
  channel.reset(made(ibv_create_comp_channel(context.get()), "ibv_create_comp_channel"));
  cq.reset(made(ibv_create_cq(context.get(), options.cq_entries, nullptr, channel.get(), 0), "ibv_create_cq"));
  if (options.shared_receives) {
    ibv_srq_init_attr attributes{.attr = {.max_wr = options.receive_slots, .max_sge = 1}};
    srq.reset(made(ibv_create_srq(pd.get(), &attributes), "ibv_create_srq"));
  }
}

Qp Device::make_qp() const {
  ibv_qp_init_attr attributes{.send_cq = cq.get(),
                              .recv_cq = cq.get(),
                              .srq = srq.get(),
                              .cap = {options.send_slots, srq ? 0 : options.receive_slots, 1, 1, 0},
                              .qp_type = IBV_QPT_RC};
  return Qp{made(ibv_create_qp(parent_domain ? parent_domain.get() : pd.get(), &attributes), "ibv_create_qp")};
}

Mr Device::register_again(unsigned flags) {
  return Mr{ibv_reg_mr_iova2(pd.get(), memory.data(), memory.size(), address(0), all_rights | flags)};
}

ibv_send_wr Device::request(ibv_wr_opcode opcode, size_t remote_offset) const {
  ibv_send_wr request{.opcode = opcode, .send_flags = IBV_SEND_SIGNALED};
  if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
    request.wr.atomic = {.remote_addr = address(remote_offset), .rkey = mr->rkey};
  } else {
    request.wr.rdma = {.remote_addr = address(remote_offset), .rkey = mr->rkey};
  }
  return request;
}

void Device::post_receive(const Qp& qp, ibv_sge buffer, uint64_t id) const {
  ibv_recv_wr request{.wr_id = id, .sg_list = &buffer, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  const int error =
      srq ? ibv_post_srq_recv(srq.get(), &request, &refused) : ibv_post_recv(qp.get(), &request, &refused);
  require(error == 0, "posting a receive");
}

std::optional<ibv_wc> Device::poll(std::chrono::milliseconds limit) const {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  for (ibv_wc completion{};; std::this_thread::yield()) {
    const bool last_try = std::chrono::steady_clock::now() >= deadline;
    const int count = ibv_poll_cq(cq.get(), 1, &completion);
    require(count >= 0, "ibv_poll_cq");
    if (count == 1) return completion;
    if (last_try) return std::nullopt;
  }
}

ibv_wc Device::completion() const {
  const auto completion = poll(patience);
  require(completion.has_value(), "waiting for a completion");
  return *completion;
}

std::optional<ibv_async_event> Device::async_event(std::chrono::milliseconds limit) const {
  if (!readable(context->async_fd, limit)) return std::nullopt;
  ibv_async_event event{};
  require(ibv_get_async_event(context.get(), &event) == 0, "ibv_get_async_event");
  ibv_ack_async_event(&event);
  return event;
}

bool Device::cq_event(std::chrono::milliseconds limit) const {
  if (!readable(channel->fd, limit)) return false;
  ibv_cq* source = nullptr;
  void* user = nullptr;
  require(ibv_get_cq_event(channel.get(), &source, &user) == 0 && source == cq.get(), "ibv_get_cq_event");
  ibv_ack_cq_events(source, 1);
  return true;
}

void initialize(const Qp& qp) {
  modify(qp, {.qp_state = IBV_QPS_INIT, .qp_access_flags = all_rights, .port_num = 1},
         IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

void connect(const Qp& qp, uint32_t peer, const Path& path) {
  initialize(qp);
  modify(
      qp,
      {.qp_state = IBV_QPS_RTR,
       .path_mtu = path.mtu,
       .rq_psn = path.receive_psn,
       .dest_qp_num = peer,
       .ah_attr = {.dlid = path.lid, .port_num = 1},
       .max_dest_rd_atomic = path.reads,
       .min_rnr_timer = 12},
      IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  modify(qp,
         {.qp_state = IBV_QPS_RTS,
          .sq_psn = path.send_psn,
          .max_rd_atomic = path.reads,
          .timeout = path.timeout,
          .retry_cnt = 7,
          .rnr_retry = path.rnr_retries},
         IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
}

void move_to_error(const Qp& qp) { modify(qp, {.qp_state = IBV_QPS_ERR}, 0); }

void post(const Qp& qp, ibv_send_wr request, ibv_sge buffer) {
  request.sg_list = &buffer;
  request.num_sge = 1;
  ibv_send_wr* refused = nullptr;
  require(ibv_post_send(qp.get(), &request, &refused) == 0, "ibv_post_send");
}

Pair::Pair(const Device& device, const Path& from_path, const Path& to_path)
    : from(device.make_qp()), to(device.make_qp()) {
  connect(from, to->qp_num, from_path);
  connect(to, from->qp_num, to_path);
}

}  // namespace rig
