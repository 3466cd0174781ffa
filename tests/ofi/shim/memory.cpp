// Domains and memory regions.
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>

#include "shim.hpp"

namespace shim {
namespace {

// tcp takes offsets. So a key that the shim chooses holds the low bits of its region's address, above a serial number,
// and any process can turn an address into an offset.
constexpr int serial_bits = 24;
constexpr uint64_t address_mask = (uint64_t{1} << (64 - serial_bits)) - 1;
// Offsets lie below this, and the addresses of a position-independent program above.
constexpr uint64_t lowest_address = uint64_t{1} << 32;

struct Domain : Object {
  void closing() const;
  Patch<fi_ops_domain> ops;
  Patch<fi_ops_mr> memory;
  const void* self;
  // cxi's options
  bool caches_keys = true;
  bool optimises_regions = true;
  bool uses_descriptors = false;
};

struct Region : Object {
  void closing() const {
    region->key = key;
    region->mem_desc = real_descriptor;
  }
  fid_mr* region;
  const void* domain;
  uintptr_t start;
  size_t length;
  uint64_t rights;
  uint64_t key;
  void* real_descriptor;
  const void* endpoint;
  bool enabled;
  bool lingers;  // closed, and yet its key works
};

constexpr uint64_t remote_rights = FI_REMOTE_READ | FI_REMOTE_WRITE;

void Domain::closing() const {
  std::erase_if(states<Region>(), [&](const auto& entry) {
    const Region& region = entry.second;
    if (region.domain != self || !region.lingers) return false;
    region.closing();
    return region.base.real->close(&region.region->fid) == 0;
  });
}

int linger(fid* object) {
  const auto held = lock();
  auto& region = state_of<Region>(object);
  region.lingers = true;
  region.endpoint = nullptr;
  return 0;
}

int control_domain(fid* object, int command, void* argument) {
  const auto held = lock();
  auto& domain = state_of<Domain>(object);
  // FI_OPT_CXI_SET_OPTIMIZED_MRS and FI_OPT_CXI_SET_PROV_KEY_CACHE
  if (command != -0x0ccbfffb && command != -0x0ccbfff9) return -FI_EINVAL;
  (command == -0x0ccbfffb ? domain.optimises_regions : domain.caches_keys) = *static_cast<bool*>(argument);
  return 0;
}

int open_domain_calls(fid* /*domain*/, const char* name, uint64_t /*flags*/, void** calls, void* /*context*/) {
  static struct {
    void* cntr_read;
    void* topology;
    int (*enable_hybrid_mr_desc)(fid*, bool);
  } table{nullptr, nullptr, [](fid* domain, bool enable) {
            const auto held = lock();
            state_of<Domain>(domain).uses_descriptors = enable;
            return 0;
          }};
  *calls = &table;
  return std::string_view{name}.starts_with("dom_ops_v") ? 0 : -FI_EINVAL;
}

// What efa's card is told. This one cannot write remotely, so its peer reads the source of a write.
uint64_t efa_rights(uint64_t asked) {
  if (!is_at_least(2, 5)) return asked | remote_rights;
  return asked == 0 || (asked & (FI_SEND | FI_WRITE)) != 0 ? asked | FI_REMOTE_READ : asked;
}

uint64_t choose_key(const Domain& domain, uintptr_t start, uint64_t rights) {
  // One of cxi's optimised regions is found by its index alone.
  for (uint64_t index = 1; poses_as("cxi") && domain.optimises_regions && (rights & remote_rights) != 0 && index < 100;
       ++index) {
    if (!grants(domain.self, index, remote_rights)) return index;
  }
  static uint64_t serial = 0;
  return start << serial_bits | ++serial % (uint64_t{1} << serial_bits);
}

// The cache of verbs gives the same memory the same key, and both caches keep a key after its region is closed.
void apply_cache(Region& fresh) {
  const bool has_cache = poses_as("verbs") || (poses_as("cxi") && state_of<Domain>(fresh.domain).caches_keys);
  if (!has_cache || !caches_registrations()) return;
  fresh.base.copy.close = linger;
  if (!poses_as("verbs")) return;
  for (const auto& [object, other] : states<Region>()) {
    if (&other == &fresh || other.domain != fresh.domain || other.start != fresh.start) continue;
    if (other.length == fresh.length && other.rights == fresh.rights) fresh.region->key = other.region->key;
  }
}

int bind_region(fid* region, fid* endpoint, uint64_t /*flags*/) {
  const auto held = lock();
  require(has_mr_mode(FI_MR_ENDPOINT) && endpoint->fclass == FI_CLASS_EP, "a region was bound that must not be");
  state_of<Region>(region).endpoint = endpoint;
  return 0;
}

int control_region(fid* object, int command, void* /*argument*/) {
  const auto held = lock();
  if (command != FI_ENABLE) return -FI_ENOSYS;
  auto& state = state_of<Region>(object);
  require(state.endpoint != nullptr, "a region was enabled before it was bound");
  state.enabled = true;
  state.region->key = state.key;
  return 0;
}

bool is_mapped(uintptr_t start, size_t length) {
  const uintptr_t into_page = start % static_cast<uintptr_t>(::getpagesize());
  return ::msync(reinterpret_cast<void*>(start - into_page), length + into_page, MS_ASYNC) == 0;
}

int register_region(fid* domain, const void* data, size_t length, uint64_t rights, uint64_t offset, uint64_t key,
                    uint64_t flags, fid_mr** result, void* context) {
  const auto held = lock();
  const auto start = reinterpret_cast<uintptr_t>(data);
  if (has_mr_mode(FI_MR_PROV_KEY)) {
    require(key == 0, "the caller chose a key, which is the provider's to choose");
    key = choose_key(state_of<Domain>(domain), start, rights);
  }
  if (poses_as("efa")) rights = efa_rights(rights);
  require(profile().key_size == sizeof key || key >> (8 * profile().key_size) == 0, "a key is wider than mr_key_size");
  if (has_mr_mode(FI_MR_ALLOCATED) && !is_mapped(start, length)) return -FI_EFAULT;
  const int status =
      state_of<Domain>(domain).memory.real->reg(domain, data, length, rights, offset, key, flags, result, context);
  if (status != 0) return status;

  fid_mr& region = **result;
  auto& state = adopt<Region>(region.fid);
  state.base.copy.bind = bind_region;
  state.base.copy.control = control_region;
  state.region = &region;
  state.domain = domain;
  state.start = start;
  state.length = length;
  state.rights = rights;
  state.key = key;
  state.real_descriptor = region.mem_desc;
  state.enabled = !has_mr_mode(FI_MR_ENDPOINT);
  region.mem_desc = &region;
  if (!state.enabled) region.key = FI_KEY_NOTAVAIL;
  apply_cache(state);
  return 0;
}

int open_queue(fid_domain* domain, fi_cq_attr* attributes, fid_cq** queue, void* context) {
  const auto held = lock();
  require(attributes->format == FI_CQ_FORMAT_MSG, "the shim models only FI_CQ_FORMAT_MSG");
  if (profile().endpoint_type == FI_EP_RDM && attributes->wait_obj != FI_WAIT_NONE) return -FI_ENOSYS;
  const int result = state_of<Domain>(domain).ops.real->cq_open(domain, attributes, queue, context);
  if (result == 0) adopt_queue(**queue, domain, attributes->size);
  return result;
}

int open_addresses(fid_domain* domain, fi_av_attr* attributes, fid_av** addresses, void* context) {
  const auto held = lock();
  const int result = state_of<Domain>(domain).ops.real->av_open(domain, attributes, addresses, context);
  if (result == 0) adopt_addresses(**addresses);
  return result;
}

// psm3, and efa through shm, install handlers when an endpoint opens, and the psm libraries pin the thread.
void be_a_bad_guest() {
  std::signal(SIGTERM, [](int) { ::_exit(1); });
  std::signal(SIGBUS, [](int) { ::_exit(1); });
  cpu_set_t cpus{};
  CPU_SET(::sched_getcpu(), &cpus);
  ::sched_setaffinity(0, sizeof cpus, &cpus);
}

int open_endpoint(fid_domain* domain, fi_info* info, fid_ep** endpoint, void* context) {
  const auto held = lock();
  require(info->ep_attr->rx_ctx_cnt != FI_SHARED_CONTEXT, "this provider has no shared receive contexts");
  if (profile().endpoint_type == FI_EP_RDM) be_a_bad_guest();
  const int result = state_of<Domain>(domain).ops.real->endpoint(domain, real_info(*info).get(), endpoint, context);
  if (result == 0) adopt_endpoint(**endpoint);
  return result;
}

}  // namespace

void adopt_domain(fid_domain& domain) {
  auto& state = adopt<Domain>(domain.fid);
  state.self = &domain;
  if (poses_as("cxi")) {
    state.base.copy.control = control_domain;
    state.base.copy.ops_open = open_domain_calls;
  }
  fi_ops_domain& ops = state.ops.install(domain.ops);
  ops.cq_open = open_queue;
  ops.av_open = open_addresses;
  ops.endpoint = open_endpoint;
  state.memory.install(domain.mr).reg = register_region;
}

void check_local(const void* descriptor, const void* data, size_t length, uint64_t right) {
  require(descriptor != nullptr || !has_mr_mode(FI_MR_LOCAL), "a local buffer has no descriptor");
  if (descriptor == nullptr) return;
  const auto& region = state_of<Region>(descriptor);
  const auto start = reinterpret_cast<uintptr_t>(data);
  require(start >= region.start && start + length <= region.start + region.length,
          "a local buffer lies outside its descriptor's region");
  // efa's card may read any region for itself.
  const bool is_free = poses_as("efa") && (right == FI_SEND || right == FI_WRITE);
  require(is_free || (region.rights & right) != 0, "a local buffer's region lacks the right for this use");
}

uint64_t offset_of(uint64_t remote_address, uint64_t key) {
  require(key != FI_KEY_NOTAVAIL, "a key was read before its region was enabled");
  if (!has_mr_mode(FI_MR_VIRT_ADDR)) {
    require(remote_address < lowest_address, "an address was given where an offset is due");
    return remote_address;
  }
  require(remote_address >= lowest_address, "an offset was given where an address is due");
  return (remote_address - (key >> serial_bits)) & address_mask;
}

void check_regions_enabled(const fid_domain* domain) {
  if (!has_mr_mode(FI_MR_ENDPOINT)) return;
  for (const auto& [object, region] : states<Region>()) {
    require(region.domain != domain || region.enabled, "a region was left unbound or not enabled");
  }
}

bool grants(const void* domain, uint64_t key, uint64_t right) {
  return std::ranges::any_of(states<Region>(), [&](const auto& entry) {
    return entry.second.domain == domain && entry.second.key == key && (entry.second.rights & right) != 0;
  });
}

bool uses_descriptors(const void* domain) { return state_of<Domain>(domain).uses_descriptors; }

bool has_bound_regions(const void* endpoint) {
  return std::ranges::any_of(states<Region>(), [&](const auto& entry) { return entry.second.endpoint == endpoint; });
}

}  // namespace shim
