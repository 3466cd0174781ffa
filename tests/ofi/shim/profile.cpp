// The profiles, and the functions that the shim stands in for.
#include <dlfcn.h>
#include <netinet/in.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>

#include "shim.hpp"

namespace shim {
namespace {

constexpr int card_mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
constexpr size_t gib = size_t{1} << 30;

// The bits are those of libfabric's manuals. efa has the stricter ones of its efa-direct fabric, and verbs a modest
// port. The queues are far shorter than real ones, so that tests reach their ends.
constexpr Profile profiles[] = {
    {"efa", "rdmap0s6-rdm", FI_EP_RDM, FI_ADDR_EFA, 32, FI_CONTEXT2, card_mr_mode, 8, FI_ORDER_SAS, 8928, 64, 48},
    {"cxi", "cxi0", FI_EP_RDM, FI_ADDR_CXI, 8, 0, FI_MR_ENDPOINT | FI_MR_ALLOCATED | FI_MR_PROV_KEY, 8,
     FI_ORDER_SAS | FI_ORDER_WAW, 4 * gib - 1, 256, 128},
    {"psm3", "autoselect_one", FI_EP_RDM, FI_ADDR_PSMX3, 32, FI_CONTEXT, 0, 8, FI_ORDER_SAS, 4 * gib - 4096, 128, 64},
    {"verbs", "shim_0", FI_EP_MSG, FI_SOCKADDR_IN, 0, FI_RX_CQ_DATA, card_mr_mode, 8,
     FI_ORDER_SAS | FI_ORDER_SAW | FI_ORDER_RAW | FI_ORDER_WAW, size_t{1} << 20, 48, 24},
    // Only the name is opx's, for tests of what is listed and of short keys.
    {"opx", "hfi1_0", FI_EP_RDM, FI_ADDR_PSMX3, 32, FI_CONTEXT, 0, 4, FI_ORDER_SAS, gib, 128, 64},
};

// Not linked, so that libfabric is loaded when and how it would be without the shim.
template <typename Function>
Function* real(const char* name) {
  static void* const library = ::dlopen("libfabric.so.1", RTLD_NOW);
  return reinterpret_cast<Function*>(::dlsym(library, name));
}

Info own(fi_info* info) { return {info, real<decltype(fi_freeinfo)>("fi_freeinfo")}; }
Info duplicate(const fi_info* info) { return own(real<decltype(fi_dupinfo)>("fi_dupinfo")(info)); }

void replace(char*& text, const char* value) {
  std::free(text);
  text = ::strdup(value);
}

void replace(void*& address, size_t& length, const void* value, size_t value_length) {
  std::free(address);
  address = value != nullptr ? std::memcpy(std::malloc(value_length), value, value_length) : nullptr;
  length = value_length;
}

// Under the shim there may be ofi_rxm, whose longer messages never come back from a dead peer.
__attribute__((constructor)) void keep_messages_eager() { ::setenv("FI_OFI_RXM_BUFFER_SIZE", "17408", 0); }

const fi_info& loopback_tcp() {
  static const fi_info* const found = [] {
    const Info hints = duplicate(nullptr);
    hints->caps = FI_MSG | FI_RMA;
    hints->ep_attr->type = profile().endpoint_type;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS | FI_ORDER_SAW;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    // tcp's own RDM endpoints make their connections through the very tables that the shim edits.
    replace(hints->fabric_attr->prov_name, profile().endpoint_type == FI_EP_RDM ? "tcp;ofi_rxm" : "tcp");
    fi_info* info = nullptr;
    real<decltype(fi_getinfo)>("fi_getinfo")(FI_VERSION(1, 17), "127.0.0.1", nullptr, FI_SOURCE, hints.get(), &info);
    require(info != nullptr, "libfabric has no tcp provider to pose with");
    return info;
  }();
  return *found;
}

bool satisfies(const fi_info& hints) {
  const Profile& posed = profile();
  const char* name = hints.fabric_attr->prov_name;
  return (name == nullptr || std::string_view{name} == posed.name) && hints.ep_attr->type == posed.endpoint_type &&
         (posed.mode & ~hints.mode) == 0 && (posed.mr_mode & ~hints.domain_attr->mr_mode) == 0 &&
         ((hints.tx_attr->msg_order | hints.rx_attr->msg_order) & ~posed.order) == 0;
}

Info posed_info() {
  const Profile& posed = profile();
  Info info = duplicate(&loopback_tcp());
  replace(info->fabric_attr->prov_name, posed.name);
  replace(info->domain_attr->name, posed.device);
  info->addr_format = posed.address_format;
  if (posed.address_size != 0) {
    replace(info->src_addr, info->src_addrlen, nullptr, 0);
    info->ep_attr->protocol = FI_PROTO_UNSPEC;
  }
  info->mode = info->tx_attr->mode = info->rx_attr->mode = posed.mode;
  info->domain_attr->mr_mode = posed.mr_mode;
  info->domain_attr->mr_key_size = posed.key_size;
  info->domain_attr->max_ep_srx_ctx = 0;
  info->tx_attr->msg_order = info->rx_attr->msg_order = posed.order;
  info->ep_attr->max_msg_size = posed.max_size;
  info->tx_attr->size = posed.transmit_size;
  info->rx_attr->size = posed.receive_size;
  return info;
}

struct Environment {
  bool has_monitor;
  bool has_cache;
  pid_t process;
};

bool variable_is(const char* name, std::string_view value) {
  const char* found = std::getenv(name);
  return found != nullptr && found == value;
}

const Environment& environment_at_start() {
  static const Environment first{!variable_is("FI_MR_CACHE_MONITOR", "disabled"),
                                 !variable_is("FI_MR_CACHE_MAX_COUNT", "0"), ::getpid()};
  return first;
}

std::atomic<uint32_t> last_asked_version;

struct Fabric : Object {
  Patch<fi_ops_fabric> ops;
};

int open_domain(fid_fabric* fabric, fi_info* info, fid_domain** domain, void* context) {
  const auto held = lock();
  // efa then needs a cache of its own.
  if (poses_as("efa") && (info->domain_attr->mr_mode & FI_MR_LOCAL) == 0 && !has_memory_monitor()) return -FI_ENOSYS;
  require(!poses_as("verbs") || environment_at_start().process == ::getpid(), "verbs would hang in this forked child");
  const int result = state_of<Fabric>(fabric).ops.real->domain(fabric, real_info(*info).get(), domain, context);
  if (result == 0) adopt_domain(**domain);
  return result;
}

int open_events(fid_fabric* fabric, fi_eq_attr* attributes, fid_eq** events, void* context) {
  const auto held = lock();
  const int result = state_of<Fabric>(fabric).ops.real->eq_open(fabric, attributes, events, context);
  if (result == 0 && profile().endpoint_type == FI_EP_RDM) adopt_events(**events);
  return result;
}

int open_listener(fid_fabric* fabric, fi_info* info, fid_pep** listener, void* context) {
  const auto held = lock();
  require(profile().endpoint_type == FI_EP_MSG, "this provider has no passive endpoints");
  return state_of<Fabric>(fabric).ops.real->passive_ep(fabric, real_info(*info).get(), listener, context);
}

}  // namespace

const Profile& profile() {
  static const Profile* const chosen = [] {
    const char* name = std::getenv("FABRIC_SHIM");
    const auto* found = std::ranges::find(profiles, std::string_view{name != nullptr ? name : ""}, &Profile::name);
    require(found != std::end(profiles), "FABRIC_SHIM must be efa, cxi, psm3, verbs or opx");
    return found;
  }();
  return *chosen;
}

bool is_at_least(uint32_t major, uint32_t minor) { return fi_version() >= FI_VERSION(major, minor); }
uint32_t asked_version() { return last_asked_version; }
bool has_memory_monitor() { return environment_at_start().has_monitor; }

bool caches_registrations() {
  const bool looks_again = poses_as("cxi") && is_at_least(2, 2) && std::getenv("FI_MR_CACHE_MAX_COUNT") == nullptr;
  return has_memory_monitor() && (environment_at_start().has_cache || looks_again);
}

void require(bool condition, const char* offence) {
  if (condition) return;
  std::fprintf(stderr, "fabric-shim: %s\n", offence);
  ::_exit(99);
}

std::unique_lock<std::recursive_mutex> lock() {
  static std::recursive_mutex mutex;
  return std::unique_lock{mutex};
}

Info real_info(const fi_info& info) {
  Info real = duplicate(&loopback_tcp());
  if (profile().address_size == 0) {
    replace(real->src_addr, real->src_addrlen, info.src_addr, info.src_addrlen);
    replace(real->dest_addr, real->dest_addrlen, info.dest_addr, info.dest_addrlen);
    real->handle = info.handle;
  }
  return real;
}

}  // namespace shim

uint32_t fi_version() {
  using namespace shim;
  auto* const truth = real<decltype(fi_version)>("fi_version");
  // libfabric checks its providers against this too.
  Dl_info caller{};
  Dl_info library{};
  ::dladdr(__builtin_return_address(0), &caller);
  ::dladdr(reinterpret_cast<void*>(truth), &library);
  if (caller.dli_fbase == library.dli_fbase || (!poses_as("efa") && !poses_as("cxi"))) return truth();
  const char* text = std::getenv("FABRIC_SHIM_VERSION");
  uint32_t major = 0;
  uint32_t minor = 0;
  require(std::sscanf(text != nullptr ? text : "2.6", "%u.%u", &major, &minor) == 2,
          "FABRIC_SHIM_VERSION is no version");
  return FI_VERSION(major, minor);
}

// This is how an ifstream opens a file.
FILE* fopen64(const char* path, const char* mode) {
  if (std::string_view{path} != "/sys/class/infiniband/autoselect_one/node_type" || shim::fault != "psm3-on-a-card") {
    return reinterpret_cast<decltype(&fopen64)>(::dlsym(RTLD_NEXT, "fopen64"))(path, mode);
  }
  FILE* file = std::tmpfile();
  shim::require(file != nullptr && ::pwrite(::fileno(file), "1: CA\n", 6, 0) == 6, "no temporary file can be made");
  return file;
}

int fi_getinfo(uint32_t version, const char* node, const char* service, uint64_t flags, const fi_info* hints,
               fi_info** info) {
  using namespace shim;
  environment_at_start();
  if (flags == FI_PROV_ATTR_ONLY) version = FI_VERSION(1, 17);
  // libfabric's layers ask for the provider under them with flags of their own.
  if (flags != 0) return real<decltype(fi_getinfo)>("fi_getinfo")(version, node, service, flags, hints, info);
  if (version > fi_version()) return -FI_ENOSYS;
  last_asked_version = version;
  *info = hints == nullptr || satisfies(*hints) ? posed_info().release() : nullptr;
  return *info != nullptr ? 0 : -FI_ENODATA;
}

int fi_fabric(fi_fabric_attr* attr, fid_fabric** fabric, void* context) {
  using namespace shim;
  const auto held = lock();
  const bool is_posed = std::string_view{attr->prov_name} == profile().name;
  const int result =
      real<decltype(fi_fabric)>("fi_fabric")(is_posed ? loopback_tcp().fabric_attr : attr, fabric, context);
  if (result != 0 || !is_posed) return result;
  fi_ops_fabric& ops = adopt<Fabric>((*fabric)->fid).ops.install((*fabric)->ops);
  ops.domain = open_domain;
  ops.eq_open = open_events;
  ops.passive_ep = open_listener;
  return 0;
}
