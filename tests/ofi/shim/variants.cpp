// What efa, cxi and psm3 do beyond their mode bits, as libfabric's source has it. Where they would abort or hang, the
// shim ends the process.
#include <rdma/fi_errno.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "endpoint.hpp"

namespace shim {
namespace {

constexpr size_t uuid_offset = 8;

// A digest stands for it.
std::string psm3_uuid() {
  const char* set = std::getenv("FI_PSM3_UUID");
  const size_t digest = set != nullptr ? std::hash<std::string_view>{}(set) : ::getuid();
  return {reinterpret_cast<const char*>(&digest), sizeof digest};
}

Endpoint* find_peer(const Endpoint& endpoint, fi_addr_t peer) {
  if (endpoint.addresses == nullptr) return nullptr;
  for (auto& [object, other] : states<Endpoint>()) {
    if (other.name == endpoint.addresses->names.at(peer)) return &other;
  }
  return nullptr;
}

// efa_base_ep_write_eq_error
void report(Endpoint& endpoint, int code) {
  require(endpoint.events != nullptr, "efa aborts, since it has an error to report and no event queue");
  endpoint.events->errors.push_back({.err = code});
  ++counts()["events"];
  ++counts()["unread events"];
}

ssize_t read_event(fid_eq* object, uint32_t* /*kind*/, void* /*entry*/, size_t /*length*/, uint64_t /*flags*/) {
  const auto held = lock();
  return state_of<Events>(object).errors.empty() ? -FI_EAGAIN : -FI_EAVAIL;
}

ssize_t read_event_error(fid_eq* object, fi_eq_err_entry* entry, uint64_t /*flags*/) {
  const auto held = lock();
  auto& errors = state_of<Events>(object).errors;
  if (errors.empty()) return -FI_EAGAIN;
  *entry = errors.front();
  errors.pop_front();
  --counts()["unread events"];
  return sizeof *entry;
}

}  // namespace

std::map<std::string, long>& counts() {
  static auto* const all = new std::map<std::string, long>;
  return *all;
}

void adopt_events(fid_eq& events) {
  fi_ops_eq& ops = adopt<Events>(events.fid).ops.install(events.ops);
  ops.read = read_event;
  ops.readerr = read_event_error;
}

// No two of efa's endpoints have the same name, even if one takes the other's place.
void complete_name(std::string& name) {
  static int serial = 0;
  const std::array<int, 2> unique{::getpid(), ++serial};
  name += psm3_uuid().append(reinterpret_cast<const char*>(unique.data()), sizeof unique);
  name.resize(profile().address_size);
}

// psmx3_epid_to_epaddr
void check_reachable(const std::string& name, bool is_reachable) {
  require(!poses_as("psm3") || (is_reachable && name.substr(uuid_offset).starts_with(psm3_uuid())),
          "psm3 aborts, since it cannot connect to a peer");
}

int set_option(fid* object, int level, int option, const void* value, size_t length) {
  const auto held = lock();
  constexpr int shared_memory_permitted = 11;
  if (level != FI_OPT_ENDPOINT || option != shared_memory_permitted || !is_at_least(1, 21)) return -FI_ENOPROTOOPT;
  if (length != sizeof(bool)) return -FI_EINVAL;
  auto& endpoint = state_of<Endpoint>(object);
  require(endpoint.name.empty(), "an option was set after its endpoint was enabled");
  endpoint.avoids_shared_memory = !*static_cast<const bool*>(value);
  return 0;
}

void note_post(const Endpoint& endpoint, uint64_t kind, const void* descriptor) {
  if (poses_as("efa") && kind != FI_RECV && !endpoint.avoids_shared_memory) ++counts()["posts through shm"];
  if (!poses_as("cxi") || caches_registrations()) return;
  // Its messages ignore descriptors.
  const bool is_message = kind == FI_SEND || kind == FI_RECV;
  if (is_message) ++counts()["pinned messages"];
  if (!is_message && (descriptor == nullptr || !uses_descriptors(endpoint.queue->domain)))
    ++counts()["pinned transfers"];
}

// efa_rdm_peer_reorder_msg
bool takes_message(Endpoint& sender, fi_addr_t peer) {
  Endpoint* receiver = poses_as("efa") ? find_peer(sender, peer) : nullptr;
  if (receiver == nullptr) return true;
  if (fault == "receiver-lacks-memory") {
    report(*receiver, FI_ENOBUFS);
    return false;
  }
  const uint32_t number = sender.numbers[receiver->name].next_sent;
  const uint32_t expected = receiver->numbers[sender.name].next_expected;
  if (number < expected) report(*receiver, FI_EALREADY);
  return number == expected;
}

void note_message(Endpoint& sender, fi_addr_t peer, bool is_taken) {
  Endpoint* receiver = poses_as("efa") ? find_peer(sender, peer) : nullptr;
  if (receiver == nullptr) return;
  ++sender.numbers[receiver->name].next_sent;
  if (is_taken) ++receiver->numbers[sender.name].next_expected;
}

void forget_peer(Endpoint& endpoint, fi_addr_t peer) { endpoint.numbers.erase(endpoint.addresses->names.at(peer)); }

bool refuses_access(Endpoint& initiator, fi_addr_t peer, uint64_t key, uint64_t right, void* context) {
  Endpoint* target = poses_as("efa") || poses_as("cxi") ? find_peer(initiator, peer) : nullptr;
  if (target == nullptr || grants(target->queue->domain, key, right)) return false;
  if (poses_as("cxi")) {
    initiator.queue->errors.push_back({.op_context = context, .err = FI_EIO, .prov_errno = 18});
  } else if (asked_version() >= FI_VERSION(1, 18) && fault != "emulate-rma") {
    initiator.queue->errors.push_back({.op_context = context, .err = FI_EINVAL, .prov_errno = 7});
  } else {
    report(*target, FI_EINVAL);  // and the initiator never hears
  }
  return true;
}

// efa_rdm_ep_wait_send, where any peer may be a stopped one
void check_can_close(const Endpoint& endpoint) {
  if (!poses_as("efa") || is_at_least(2, 5)) return;
  for (const auto& [context, operation] : endpoint.queue->posted) {
    require(
        operation.is_receive || operation.endpoint != &endpoint || !endpoint.addresses->slots.contains(operation.peer),
        "closing efa's endpoint would wait for ever for a stopped peer");
  }
}

}  // namespace shim

// "lose-send": the next send completes and never arrives. "swallow-errors": failed work never comes back.
// "refuse-sends" and "break-sends": every send is refused, as full or as failed. "emulate-rma": efa's card does no
// reads or writes itself. "receiver-lacks-memory": efa drops each message, and says so to its receiver. "stall-sends":
// no send leaves or ends. "psm3-on-a-card": sysfs has its device. "": none.
extern "C" __attribute__((visibility("default"))) void fabric_shim_fault(const char* name) {
  const auto held = shim::lock();
  shim::fault = name;
}

// "addresses", "events", "unread events", "posts through shm", "pinned messages" or "pinned transfers".
extern "C" __attribute__((visibility("default"))) long fabric_shim_count(const char* name) {
  const auto held = shim::lock();
  return shim::counts()[name];
}
