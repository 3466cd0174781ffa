// Endpoints, address vectors and completion queues. On RDM they are as awkward as the manuals allow: posts are refused
// now and then, sends overtake writes, and completions come out of order.
#include "endpoint.hpp"

#include <netinet/in.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>

#include <utility>

namespace shim {
namespace {

constexpr char scribble = 0x5a;

bool is_rdm() { return profile().endpoint_type == FI_EP_RDM; }

size_t context_size() {
  if ((profile().mode & FI_CONTEXT2) != 0) return sizeof(fi_context2);
  return (profile().mode & FI_CONTEXT) != 0 ? sizeof(fi_context) : 0;
}

template <typename Call>
ssize_t post(fid_ep* object, uint64_t kind, iovec local, void* descriptor, fi_addr_t peer, void* context, Call call) {
  const auto held = lock();
  auto& endpoint = state_of<Endpoint>(object);
  Queue& queue = *endpoint.queue;
  const bool is_receive = kind == FI_RECV;
  size_t& count = is_receive ? endpoint.receives : endpoint.transmits;
  check_local(descriptor, local.iov_base, local.iov_len, kind);
  require(local.iov_len <= profile().max_size, "a transfer is larger than max_msg_size");
  require(context != nullptr && !queue.posted.contains(context), "a context is missing or still in use");
  require(count < (is_receive ? profile().receive_size : profile().transmit_size), "a queue was filled past its size");
  require(queue.posted.size() < queue.size, "the completion queue could overflow");
  require(is_receive || !is_rdm() || endpoint.addresses->slots.contains(peer), "a peer is not in the address vector");
  if (is_rdm() && ++endpoint.attempts % 13 == 0) return -FI_EAGAIN;

  const ssize_t result = call(endpoint);
  if (result != 0) return result;
  std::memset(context, scribble, context_size());
  queue.posted[context] = {&endpoint, is_receive, peer};
  ++count;
  note_post(endpoint, kind, descriptor);
  return 0;
}

ssize_t receive(fid_ep* object, void* data, size_t length, void* descriptor, fi_addr_t peer, void* context) {
  return post(object, FI_RECV, {data, length}, descriptor, peer, context, [&](Endpoint& endpoint) {
    return endpoint.messages.real->recv(object, data, length, nullptr, peer, context);
  });
}

ssize_t send(fid_ep* object, const void* data, size_t length, void* descriptor, fi_addr_t peer, void* context) {
  return post(object, FI_SEND, {const_cast<void*>(data), length}, descriptor, peer, context, [&](Endpoint& endpoint) {
    require(!endpoint.unconfirmed.contains(peer), "a send may overtake a write that was not delivery-complete");
    if (fault == "refuse-sends") return ssize_t{-FI_EAGAIN};
    if (fault == "stall-sends") return ssize_t{0};
    if (fault == "break-sends") return ssize_t{-FI_EIO};
    const bool is_lost = !takes_message(endpoint, peer) || fault == "lose-send";
    if (!is_lost) {
      const ssize_t result = endpoint.messages.real->send(object, data, length, nullptr, peer, context);
      if (result == 0) note_message(endpoint, peer, true);
      return result;
    }
    note_message(endpoint, peer, fault == "lose-send");
    if (fault == "lose-send") fault.clear();
    endpoint.queue->done.push_back({.op_context = context});
    return ssize_t{0};
  });
}

ssize_t read(fid_ep* object, void* data, size_t length, void* descriptor, fi_addr_t peer, uint64_t address,
             uint64_t key, void* context) {
  return post(object, FI_READ, {data, length}, descriptor, peer, context, [&](Endpoint& endpoint) {
    if (refuses_access(endpoint, peer, key, FI_REMOTE_READ, context)) return ssize_t{0};
    return endpoint.rma.real->read(object, data, length, nullptr, peer, offset_of(address, key), key, context);
  });
}

ssize_t start_write(const HeldWrite& write) {
  const fi_msg_rma message{&write.local, nullptr, 1, write.peer, &write.remote, 1, write.context, 0};
  return state_of<Endpoint>(write.endpoint).rma.real->writemsg(write.endpoint, &message, write.flags);
}

ssize_t write(fid_ep* object, const fi_msg_rma* message, uint64_t flags) {
  require(message->iov_count == 1 && message->rma_iov_count == 1, "a transfer has more pieces than iov_limit");
  void* descriptor = message->desc != nullptr ? *message->desc : nullptr;
  return post(object, FI_WRITE, *message->msg_iov, descriptor, message->addr, message->context,
              [&](Endpoint& endpoint) {
                HeldWrite write{object, *message->msg_iov, *message->rma_iov, message->addr, message->context, flags};
                write.remote.addr = offset_of(write.remote.addr, write.remote.key);
                if (refuses_access(endpoint, write.peer, write.remote.key, FI_REMOTE_WRITE, write.context))
                  return ssize_t{0};
                write.deadline = Clock::now() + std::chrono::seconds{2};
                if ((profile().order & FI_ORDER_SAW) != 0) return start_write(write);
                if ((flags & FI_DELIVERY_COMPLETE) == 0) endpoint.unconfirmed.insert(write.peer);
                endpoint.queue->writes.push_back(write);
                return ssize_t{0};
              });
}

// tcp refuses work for a dead peer for ever. A card gives up.
void start_held_writes(Queue& queue) {
  std::erase_if(queue.writes, [&](const HeldWrite& write) {
    const ssize_t result = start_write(write);
    if (result == -FI_EAGAIN && Clock::now() < write.deadline) return false;
    if (result != 0) queue.errors.push_back({.op_context = write.context, .err = FI_EHOSTUNREACH});
    return true;
  });
}

void retire(Queue& queue, void* context) {
  const std::string_view scratch{static_cast<const char*>(context), context_size()};
  require(scratch.find_first_not_of(scribble) == std::string_view::npos, "a context was changed while it was in use");
  const Operation operation = queue.posted.extract(context).mapped();
  --(operation.is_receive ? operation.endpoint->receives : operation.endpoint->transmits);
}

void collect(fid_cq* object, Queue& queue) {
  fi_cq_msg_entry entries[8];
  const ssize_t count = queue.ops.real->read(object, entries, std::size(entries));
  if (count > 0) queue.done.insert(queue.done.end(), entries, entries + count);
  fi_cq_err_entry error{};
  if (count == -FI_EAVAIL && queue.ops.real->readerr(object, &error, 0) == 1 && fault != "swallow-errors") {
    queue.errors.push_back({.op_context = error.op_context, .err = error.err});
  }
  if (count == -FI_EAVAIL) collect(object, queue);
}

ssize_t read_queue(fid_cq* object, void* entries, size_t capacity) {
  const auto held = lock();
  auto& queue = state_of<Queue>(object);
  const bool holds_some = !queue.done.empty() || !queue.errors.empty();
  // fi_trywait asks in this way whether there is anything.
  if (capacity == 0) return holds_some ? 0 : queue.ops.real->read(object, entries, 0);
  check_regions_enabled(queue.domain);
  start_held_writes(queue);
  const auto is_dropped = [&](const auto& entry) { return !queue.posted.contains(entry.op_context); };
  if (!holds_some) collect(object, queue);
  std::erase_if(queue.done, is_dropped);
  std::erase_if(queue.errors, is_dropped);
  if (queue.done.empty()) return queue.errors.empty() ? -FI_EAGAIN : -FI_EAVAIL;

  // On RDM, last first and a few at a time, so that later messages are seen a poll before earlier ones.
  const size_t count = std::min({capacity, queue.done.size(), is_rdm() ? size_t{3} : capacity});
  for (size_t i = 0; i < count; ++i) {
    const auto next = is_rdm() ? queue.done.end() - 1 : queue.done.begin();
    retire(queue, next->op_context);
    static_cast<fi_cq_msg_entry*>(entries)[i] = *next;
    queue.done.erase(next);
  }
  return static_cast<ssize_t>(count);
}

ssize_t read_error(fid_cq* object, fi_cq_err_entry* entry, uint64_t /*flags*/) {
  const auto held = lock();
  auto& queue = state_of<Queue>(object);
  if (queue.errors.empty()) return -FI_EAGAIN;
  *entry = queue.errors.front();
  queue.errors.pop_front();
  retire(queue, entry->op_context);
  return 1;
}

// A posed address is the first 8 bytes of the IPv4 one, which hold all of it, and then the provider's own.
int get_name(fid* object, void* name, size_t* length) {
  const auto held = lock();
  sockaddr_in address{};
  size_t address_length = sizeof address;
  auto& endpoint = state_of<Endpoint>(object);
  const int result = endpoint.names.real->getname(object, &address, &address_length);
  if (std::exchange(*length, profile().address_size) < profile().address_size) return -FI_ETOOSMALL;
  if (endpoint.name.empty()) complete_name(endpoint.name.assign(reinterpret_cast<const char*>(&address), 8));
  endpoint.name.copy(static_cast<char*>(name), *length);
  return result;
}

int insert_address(fid_av* object, const void* name, size_t count, fi_addr_t* slot, uint64_t flags, void* context) {
  const auto held = lock();
  require(count == 1, "the shim inserts one address at a time");
  sockaddr_in address{};
  std::memcpy(&address, name, 8);
  const std::string whole{static_cast<const char*>(name), profile().address_size};
  const bool is_reachable = address.sin_family == AF_INET && address.sin_addr.s_addr == htonl(INADDR_LOOPBACK);
  check_reachable(whole, is_reachable);
  if (!is_reachable) return 0;
  auto& addresses = state_of<Addresses>(object);
  const int result = addresses.ops.real->insert(object, &address, 1, slot, flags, context);
  if (result != 1) return result;
  addresses.slots.insert(*slot);
  addresses.names[*slot] = whole;
  ++counts()["addresses"];
  return result;
}

int remove_address(fid_av* object, fi_addr_t* slot, size_t count, uint64_t flags) {
  const auto held = lock();
  auto& addresses = state_of<Addresses>(object);
  require(count == 1 && !addresses.slots.extract(*slot).empty(), "a peer is not in the address vector");
  --counts()["addresses"];
  for (auto& [endpoint_object, endpoint] : states<Endpoint>()) {
    if (endpoint.addresses != &addresses) continue;
    forget_peer(endpoint, *slot);
    for (const auto& [context, operation] : endpoint.queue->posted) {
      if (operation.is_receive || operation.endpoint != &endpoint || operation.peer != *slot) continue;
      // efa drops that work, which tcp cannot.
      require(poses_as("efa"), "an address was removed while work for it was out");
      return 0;
    }
  }
  return addresses.ops.real->remove(object, slot, count, flags);
}

int bind_endpoint(fid* object, fid* other, uint64_t flags) {
  const auto held = lock();
  auto& endpoint = state_of<Endpoint>(object);
  if (other->fclass == FI_CLASS_CQ) endpoint.queue = &state_of<Queue>(other);
  if (other->fclass == FI_CLASS_AV) endpoint.addresses = &state_of<Addresses>(other);
  if (other->fclass == FI_CLASS_EQ && is_rdm()) {
    endpoint.events = &state_of<Events>(other);
    return 0;
  }
  return endpoint.base.real->bind(object, other, flags);
}

// So that no way of posting slips past the checks.
template <typename... Arguments>
void forbid(ssize_t (*&entry)(Arguments...)) {
  entry = [](Arguments...) -> ssize_t {
    require(false, "the shim does not model this call");
    return -FI_ENOSYS;
  };
}

}  // namespace

// Like verbs, it drops the completions of a closed endpoint.
void Endpoint::closing() {
  require(!has_bound_regions(self), "an endpoint was closed while a region was bound to it");
  if (queue == nullptr) return;
  check_can_close(*this);
  std::erase_if(queue->posted, [&](const auto& entry) { return entry.second.endpoint == this; });
  std::erase_if(queue->writes, [&](const HeldWrite& write) { return write.endpoint == self; });
}

void adopt_queue(fid_cq& queue, const fid_domain* domain, size_t size) {
  auto& state = adopt<Queue>(queue.fid);
  state.domain = domain;
  state.size = size;
  fi_ops_cq& ops = state.ops.install(queue.ops);
  ops.read = read_queue;
  ops.readerr = read_error;
  ops.strerror = [](fid_cq*, int, const void*, char*, size_t) { return "the card's status"; };
}

void adopt_addresses(fid_av& addresses) {
  fi_ops_av& ops = adopt<Addresses>(addresses.fid).ops.install(addresses.ops);
  ops.insert = insert_address;
  ops.remove = remove_address;
}

void adopt_endpoint(fid_ep& endpoint) {
  auto& state = adopt<Endpoint>(endpoint.fid);
  state.self = &endpoint;
  state.base.copy.bind = bind_endpoint;
  if (poses_as("efa")) state.options.install(endpoint.ops).setopt = set_option;
  if (is_rdm()) state.names.install(endpoint.cm).getname = get_name;
  fi_ops_msg& messages = state.messages.install(endpoint.msg);
  messages.recv = receive;
  messages.send = send;
  fi_ops_rma& rma = state.rma.install(endpoint.rma);
  rma.read = read;
  rma.writemsg = write;
  [](auto&... entries) { (forbid(entries), ...); }(
      messages.recvv, messages.recvmsg, messages.sendv, messages.sendmsg, messages.inject, messages.senddata,
      messages.injectdata, rma.readv, rma.readmsg, rma.write, rma.writev, rma.inject, rma.writedata, rma.injectdata);
}

}  // namespace shim
