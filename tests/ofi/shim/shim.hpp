// Preloaded, this makes libfabric's tcp provider pose as the hardware provider named by FABRIC_SHIM. It returns that
// provider's mode bits and limits, and ends the process when one is disobeyed. It shares no code with the plugin.
//
// The objects stay libfabric's own. Only their tables of operations are swapped for edited copies.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

namespace shim {

struct Profile {
  const char* name;
  const char* device;
  fi_ep_type endpoint_type;
  uint32_t address_format;
  size_t address_size;  // 0 where addresses are IP
  uint64_t mode;
  int mr_mode;
  size_t key_size;
  uint64_t order;
  size_t max_size;
  size_t transmit_size;
  size_t receive_size;
};

const Profile& profile();
inline bool poses_as(std::string_view name) { return name == profile().name; }
// efa and cxi pose as libfabric 2.6, or as FABRIC_SHIM_VERSION.
bool is_at_least(uint32_t major, uint32_t minor);
// What the caller last passed to fi_getinfo.
uint32_t asked_version();
// These two follow from the environment at libfabric's first call.
bool has_memory_monitor();
bool caches_registrations();

inline std::string fault;               // see fabric_shim_fault
std::map<std::string, long>& counts();  // see fabric_shim_count

inline bool has_mr_mode(int bit) { return (profile().mr_mode & bit) != 0; }

// Ends the process with status 99 unless `condition` holds.
void require(bool condition, const char* offence);

using Info = std::unique_ptr<fi_info, void (*)(fi_info*)>;
// What the tcp provider is given in place of the caller's `info`.
Info real_info(const fi_info& info);

// Held in every hook. libfabric calls its own objects too, so it may be taken twice.
std::unique_lock<std::recursive_mutex> lock();

template <typename Table>
struct Patch {
  Table& install(Table*& slot) {
    real = slot;
    std::memcpy(&copy, real, std::min(real->size, sizeof copy));
    copy.size = std::min(real->size, sizeof copy);
    slot = &copy;
    return copy;
  }
  Table* real;
  Table copy;
};

struct Object {
  void closing() {}
  Patch<fi_ops> base;
};

// Never destroyed, since the process may close objects as it exits.
template <typename State>
std::map<const void*, State>& states() {
  static auto* const all = new std::map<const void*, State>;
  return *all;
}

template <typename State>
State& state_of(const void* object) {
  const auto found = states<State>().find(object);
  require(found != states<State>().end(), "an object was used after it was closed");
  return found->second;
}

// Gives a new object its state, until it is closed.
template <typename State>
State& adopt(fid& object) {
  State& state = states<State>()[&object];
  state.base.install(object.ops).close = [](fid* closed) {
    const auto held = lock();
    auto& going = state_of<State>(closed);
    going.closing();
    const int result = going.base.real->close(closed);
    require(result == 0, "an object was closed while another still used it");
    states<State>().erase(closed);
    return result;
  };
  return state;
}

// memory.cpp
void adopt_domain(fid_domain& domain);
// `right` is FI_SEND, FI_RECV, FI_READ or FI_WRITE.
void check_local(const void* descriptor, const void* data, size_t length, uint64_t right);
uint64_t offset_of(uint64_t remote_address, uint64_t key);
void check_regions_enabled(const fid_domain* domain);
bool has_bound_regions(const void* endpoint);
bool grants(const void* domain, uint64_t key, uint64_t right);
bool uses_descriptors(const void* domain);

// endpoint.cpp
void adopt_queue(fid_cq& queue, const fid_domain* domain, size_t size);
void adopt_addresses(fid_av& addresses);
void adopt_endpoint(fid_ep& endpoint);

// variants.cpp
void adopt_events(fid_eq& events);

}  // namespace shim
