#include "device.hpp"

#include <fmt/core.h>
#include <pthread.h>
#include <sys/random.h>

#include <algorithm>
#include <cerrno>
#include <fstream>

#include "device_range.hpp"
#include "failure.hpp"

namespace heddle::verbs {
namespace {

constexpr std::uint32_t soft_roce_vendor = 0xffffff;
constexpr std::uint32_t soft_iwarp_vendor = 0x626d74;

struct Registry {
  std::mutex mutex;
  std::map<std::string, std::weak_ptr<Device>> devices;
};

Registry& registry() {
  // Never destroyed: other threads may still open devices while the process exits.
  static Registry* const instance = [] {
    // A child opens its own, since the queues behind these are the parent's. The fork does not take the lock, since it
    // may go on to wait for the set-up thread, which needs that.
    pthread_atfork(nullptr, nullptr, [] {
      // If it was held, the list may be half changed, and cannot be freed.
      if (std::unique_lock lock(registry().mutex, std::try_to_lock); lock) registry().devices.clear();
      new (&registry()) Registry;
    });
    return new Registry;
  }();
  return *instance;
}

AsyncEvents* destination_of(const ibv_async_event& event) noexcept {
  switch (event.event_type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED: return static_cast<AsyncEvents*>(event.element.qp->qp_context);
    case IBV_EVENT_CQ_ERR: return static_cast<AsyncEvents*>(event.element.cq->cq_context);
    case IBV_EVENT_SRQ_ERR: return static_cast<AsyncEvents*>(event.element.srq->srq_context);
    default: return nullptr;
  }
}

bool changes_port(ibv_event_type event) noexcept {
  return event == IBV_EVENT_PORT_ACTIVE || event == IBV_EVENT_LID_CHANGE || event == IBV_EVENT_GID_CHANGE ||
         event == IBV_EVENT_PKEY_CHANGE || event == IBV_EVENT_CLIENT_REREGISTER;
}

unsigned verbs_access(std::uint32_t access) noexcept {
  unsigned flags = 0;
  if (access & HEDDLE_ACCESS_LOCAL_WRITE) flags |= IBV_ACCESS_LOCAL_WRITE;
  if (access & HEDDLE_ACCESS_REMOTE_READ) flags |= IBV_ACCESS_REMOTE_READ;
  // Verbs grants these two only together with local write.
  if (access & HEDDLE_ACCESS_REMOTE_WRITE) flags |= IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE;
  if (access & HEDDLE_ACCESS_REMOTE_ATOMIC) flags |= IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_LOCAL_WRITE;
  if (access & HEDDLE_ACCESS_WINDOWS) flags |= IBV_ACCESS_MW_BIND;
  if (access & HEDDLE_ACCESS_ON_DEMAND) flags |= IBV_ACCESS_ON_DEMAND;
  // An atomic is often a flag for earlier writes, which only a strict write cannot pass.
  if (access & HEDDLE_ACCESS_RELAXED && !(access & HEDDLE_ACCESS_REMOTE_ATOMIC)) flags |= IBV_ACCESS_RELAXED_ORDERING;
  return flags;
}

/// Keys are easy to guess and come round again, and all peers share the protection domain. So it is this address, with
/// its 41 random bits, that keeps a stranger or a late put out. It has the memory's offset within a huge page, which a
/// card needs in order to map such pages whole.
std::uint64_t secret_address(std::span<std::byte> memory) {
  constexpr std::uint64_t huge_page = 2 << 20;
  constexpr std::uint64_t first = std::uint64_t{1} << 62;
  std::uint64_t random = 0;
  if (TEMP_FAILURE_RETRY(getrandom(&random, sizeof random, 0)) < 0) {
    throw Failure(HEDDLE_CAUSE_OTHER, "cannot choose a region's address: getrandom failed: " + errno_text(errno));
  }
  return first + random % first / huge_page * huge_page + reinterpret_cast<std::uintptr_t>(memory.data()) % huge_page;
}

}  // namespace

std::shared_ptr<Device> Device::share(ibv_device* device) {
  const std::scoped_lock lock(registry().mutex);
  std::weak_ptr<Device>& known = registry().devices[ibv_get_device_name(device)];
  std::shared_ptr<Device> shared = known.lock();
  if (!shared || shared->dead_) known = shared = std::make_shared<Device>(device);
  return shared;
}

Device::Device(ibv_device* device)
    : name_(ibv_get_device_name(device)), context_(own(ibv_open_device(device), "open a context")) {
  if (const int error = ibv_query_device(context(), &limits_)) refuse("query the limits", error);
  if (ibv_device_attr_ex more{}; ibv_query_device_ex(context(), nullptr, &more) == 0) paging_ = more.odp_caps;
  // Not by node_desc, which rdma-ndd rewrites. Older kernels give Soft-RoCE no vendor, but all name its interface.
  soft_roce_ = limits_.vendor_id == soft_roce_vendor || !attribute("parent").empty();
  emulated_ = soft_roce_ || limits_.vendor_id == soft_iwarp_vendor || attribute("board_id") == "HEDDLE_SOFTNIC";
  domain_ = own(ibv_alloc_pd(context()), "allocate a protection domain");
  if (is_mellanox()) queue_domain_.reset(queue_memory_.allocate_domain(*domain_, nullptr));
  set_nonblocking(context_->async_fd);
}

std::string Device::attribute(const std::string& name) const {
  std::ifstream file(std::string(context_->device->ibdev_path) + "/" + name);
  std::string line;
  std::getline(file, line);
  return line;
}

bool Device::port_is_down(std::uint8_t port) const noexcept {
  ibv_port_attr attributes{};
  return ibv_query_port(context(), port, &attributes) == 0 && attributes.state < IBV_PORT_ACTIVE;
}

int Device::next_completion_vector() noexcept {
  const auto vectors = static_cast<std::uint32_t>(std::max(context_->num_comp_vectors, 1));
  return static_cast<int>((static_cast<std::uint32_t>(getpid()) + vectors_given_++) % vectors);
}

void Device::refuse(const std::string& step, int error_number, std::uint64_t pinned_bytes) const {
  throw explain({step, name_, limits_.fw_ver, error_number, pinned_bytes}, LockedMemory::now());
}

ibv_cq* Device::create_completions(std::uint32_t entries, AsyncEvents& async_events,
                                   ibv_comp_channel* channel) noexcept {
  const int vector = next_completion_vector();
  if (!queue_domain_) return ibv_create_cq(context(), static_cast<int>(entries), &async_events, channel, vector);
  ibv_cq_init_attr_ex attributes{.cqe = entries,
                                 .cq_context = &async_events,
                                 .channel = channel,
                                 .comp_vector = static_cast<std::uint32_t>(vector),
                                 .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD,
                                 .parent_domain = queue_domain_.get()};
  return ibv_cq_ex_to_cq(ibv_create_cq_ex(context(), &attributes));
}

std::uint64_t Device::remote_address_for(std::span<std::byte> memory, std::uint32_t access) const {
  if (!(access & HEDDLE_ACCESS_REMOTE_ONLY)) return reinterpret_cast<std::uintptr_t>(memory.data());
  // No driver but mlx5 is known to page memory under another address.
  if (access & HEDDLE_ACCESS_ON_DEMAND && !is_mellanox()) {
    throw Failure(
        HEDDLE_CAUSE_SETTING,
        fmt::format("cannot open {} to peers on {} with on-demand paging: it would keep its own address, so a "
                    "revoked key could reach it later. It must be pinned: set memory.odp = \"auto\", and keep "
                    "the locked-memory limit (ulimit -l) above what is exposed",
                    size_text(memory.size()), name_));
  }
  return secret_address(memory);
}

Handle<ibv_mr> Device::try_to_register(std::size_t length, std::uint32_t access, MemoryPolicy policy,
                                       const std::function<ibv_mr*(unsigned flags)>& call) const {
  const unsigned flags = verbs_access(access);
  Handle<ibv_mr> region(call(flags));
  // Some firmware has no strict order. Completions, reads and atomics stay behind relaxed writes, and Heddle relies on
  // nothing else. But the application may watch what peers write.
  if (!region && errno == EOPNOTSUPP && !(flags & IBV_ACCESS_RELAXED_ORDERING)) {
    region.reset(call(flags | IBV_ACCESS_RELAXED_ORDERING));
    constexpr unsigned peers_write = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND;
    if (region && policy.keeps_order && flags & peers_write) {
      throw Failure(HEDDLE_CAUSE_SETTING, fmt::format("cannot register {} on {}: it has only relaxed ordering, and "
                                                      "memory.relaxed_ordering is false. Set that to auto",
                                                      size_text(length), name_));
    }
  }
  return region;
}

Handle<ibv_mr> Device::register_memory(std::span<std::byte> memory, std::uint64_t address, std::uint32_t access,
                                       MemoryPolicy policy) const {
  // This call drops relaxed ordering where the kernel would refuse it.
  const auto call = [&](unsigned flags) {
    return ibv_reg_mr_iova2(domain(), memory.data(), memory.size(), address, flags);
  };
  Handle<ibv_mr> region = try_to_register(memory.size(), access, policy, std::cref(call));
  if (region) return region;
  const int error = errno;
  const std::string step = "register " + size_text(memory.size());
  if (access & HEDDLE_ACCESS_ON_DEMAND) refuse(step + " for on-demand paging", error);
  throw explain({step, name_, limits_.fw_ver, error, memory.size(), policy.could_page}, LockedMemory::now());
}

void Device::route_events() noexcept {
  ibv_async_event event{};
  for (errno = 0; ibv_get_async_event(context(), &event) == 0; errno = 0) {
    (void)made_.load(std::memory_order_acquire);
    // Destroying a queue waits for this acknowledgement, so until then its `AsyncEvents` is alive.
    if (AsyncEvents* async_events = destination_of(event)) async_events->deliver(event.event_type);
    ibv_ack_async_event(&event);
    if (event.event_type == IBV_EVENT_DEVICE_FATAL) mark_failed();
    if (event.event_type == IBV_EVENT_PORT_ERR) tell_subscribers(IBV_EVENT_PORT_ERR, event.element.port_num);
    if (changes_port(event.event_type)) ++port_changes_;
  }
  if (errno == EIO) mark_failed();  // the device was unplugged
}

void Device::mark_failed() noexcept {
  if (!dead_.exchange(true)) tell_subscribers(IBV_EVENT_DEVICE_FATAL, 0);
}

void Device::tell_subscribers(ibv_event_type event, int port) noexcept {
  const std::scoped_lock lock(mutex_);
  for (Subscription* subscriber : subscribers_) {
    if (port == 0 || port == subscriber->port_) subscriber->async_events_.deliver(event);
  }
}

Device::Subscription::Subscription(Device& device, std::uint8_t port, AsyncEvents& async_events)
    : device_(device), port_(port), async_events_(async_events) {
  const std::scoped_lock lock(device_.mutex_);
  device_.subscribers_.push_back(this);
}

Device::Subscription::~Subscription() {
  const std::scoped_lock lock(device_.mutex_);
  std::erase(device_.subscribers_, this);
}

void Device::save_doorbell_half(void* doorbell, std::uintptr_t half) {
  const std::scoped_lock lock(mutex_);
  doorbell_halves_[doorbell] = half;
}

std::uintptr_t Device::saved_doorbell_half(void* doorbell) {
  const std::scoped_lock lock(mutex_);
  return doorbell_halves_.try_emplace(doorbell, reinterpret_cast<std::uintptr_t>(doorbell)).first->second;
}

Registration::Registration(std::shared_ptr<Device> device, std::span<std::byte> memory, std::uint32_t access,
                           MemoryPolicy policy)
    : heddle_registration{.remote_address = device->remote_address_for(memory, access)},
      device_(std::move(device)),
      region_(device_->register_memory(memory, remote_address, access, policy)),
      start_(memory.data()),
      takes_windows_((access & HEDDLE_ACCESS_WINDOWS) != 0) {
  remote_key = region_->rkey;
  local_key = region_->lkey;
}

Registration::Registration(std::shared_ptr<Device> device, const heddle_device_range& range, std::uint32_t access,
                           MemoryPolicy policy)
    : heddle_registration{.remote_address = device->remote_address_for(bytes_of(range), access)},
      device_(std::move(device)),
      start_(bytes_of(range).data()) {
  DeviceRegion made = register_device_range(*device_, range, remote_address, access, policy);
  region_ = std::move(made.handle);
  takes_windows_ = made.takes_windows;
  remote_key = region_->rkey;
  local_key = region_->lkey;
}

}  // namespace heddle::verbs
