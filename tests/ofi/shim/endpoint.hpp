// What the shim knows of endpoints and their queues.
#pragma once

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>

#include <chrono>
#include <deque>
#include <set>
#include <string>
#include <vector>

#include "shim.hpp"

namespace shim {

using Clock = std::chrono::steady_clock;

struct Endpoint;

struct Operation {
  Endpoint* endpoint;
  bool is_receive;
  fi_addr_t peer;
};

struct HeldWrite {
  fid_ep* endpoint;
  iovec local;
  fi_rma_iov remote;
  fi_addr_t peer;
  void* context;
  uint64_t flags;
  Clock::time_point deadline;
};

struct Queue : Object {
  Patch<fi_ops_cq> ops;
  const fid_domain* domain;
  size_t size;
  std::map<void*, Operation> posted;  // by context
  std::deque<HeldWrite> writes;
  std::vector<fi_cq_msg_entry> done;
  std::deque<fi_cq_err_entry> errors;
};

struct Addresses : Object {
  Patch<fi_ops_av> ops;
  std::multiset<fi_addr_t> slots;
  std::map<fi_addr_t, std::string> names;
};

struct Events : Object {
  Patch<fi_ops_eq> ops;
  std::deque<fi_eq_err_entry> errors;
};

// Of the messages between two efa endpoints.
struct Numbers {
  uint32_t next_sent;
  uint32_t next_expected;
};

struct Endpoint : Object {
  void closing();
  Patch<fi_ops_ep> options;
  Patch<fi_ops_msg> messages;
  Patch<fi_ops_rma> rma;
  Patch<fi_ops_cm> names;
  fid_ep* self;
  Queue* queue;
  Addresses* addresses;
  Events* events;
  std::string name;
  bool avoids_shared_memory;
  std::map<std::string, Numbers> numbers;  // by the peer's name
  size_t transmits;
  size_t receives;
  size_t attempts;
  std::set<fi_addr_t> unconfirmed;  // peers that were written to without FI_DELIVERY_COMPLETE
};

// variants.cpp. What needs both ends is modelled only where they are in one process.

// Fills in what follows the IP address in an endpoint's name.
void complete_name(std::string& name);
void check_reachable(const std::string& name, bool is_reachable);
int set_option(fid* object, int level, int option, const void* value, size_t length);
void note_post(const Endpoint& endpoint, uint64_t kind, const void* descriptor);
// False if the receiver drops the message, or holds it for ever.
bool takes_message(Endpoint& sender, fi_addr_t peer);
void note_message(Endpoint& sender, fi_addr_t peer, bool is_taken);
// True if the target refuses the access, which has then been reported as the provider would.
bool refuses_access(Endpoint& initiator, fi_addr_t peer, uint64_t key, uint64_t right, void* context);
void forget_peer(Endpoint& endpoint, fi_addr_t peer);
void check_can_close(const Endpoint& endpoint);

}  // namespace shim
