#include "fuzz/mock.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <span>
#include <string_view>
#include <utility>

#include "heddle/provider_routes.h"

namespace heddle::fuzz {

/// A transport.
struct Port {
  struct Event {
    heddle_event head;
    Packet message;
  };
  std::deque<Event> waiting;
  std::vector<Event> lent;
};

namespace {

using Verb = Link::Verb;

Fabric* fabric = nullptr;

Port& port_of(heddle_transport* transport) { return *reinterpret_cast<Port*>(transport); }
Link& link_of(heddle_connection* connection) { return *reinterpret_cast<Link*>(connection); }

heddle_result refuse(heddle_error* error, heddle_cause cause) {
  error->cause = cause;
  std::snprintf(error->message, sizeof error->message, "the mock says no");
  return HEDDLE_FAILED;
}

/// Null unless a live registration grants it.
std::byte* reach(const heddle_work& work, std::uint32_t right) {
  for (const Fabric::Registration& each : fabric->registrations) {
    const std::uint64_t offset = work.remote_address - each.remote_address;
    if (each.remote_key != work.remote_key || (each.access & right) == 0) continue;
    if (offset <= each.length && work.length <= each.length - offset) return each.data + offset;
  }
  return nullptr;
}

bool carry_out(const Link::Work& work) {
  const heddle_work& what = work.what;
  if (work.verb <= Verb::flush) return true;
  std::byte* remote = reach(what, work.verb == Verb::write  ? HEDDLE_ACCESS_REMOTE_WRITE
                                  : work.verb == Verb::read ? HEDDLE_ACCESS_REMOTE_READ
                                                            : HEDDLE_ACCESS_REMOTE_ATOMIC);
  if (!remote) return false;
  work.verb == Verb::write ? std::memmove(remote, what.data, what.length)
                           : std::memmove(what.data, remote, what.length);
  if (work.verb == Verb::write || work.verb == Verb::read) return true;
  std::uint64_t word = 0;
  std::memcpy(&word, remote, sizeof word);
  word = work.verb == Verb::fetch_add ? word + work.operand : word == work.expected ? work.operand : word;
  std::memcpy(remote, &word, sizeof word);
  return true;
}

heddle_result admit(const Link& link) {
  if (link.has_failed) return HEDDLE_FAILED;
  if (fabric->full_posts == 0) return HEDDLE_OK;
  --fabric->full_posts;
  return HEDDLE_FULL;
}

heddle_result post(heddle_connection* connection, const Link::Work& work) {
  Link& link = link_of(connection);
  if (const heddle_result result = admit(link); result != HEDDLE_OK) return result;
  const auto* data = static_cast<const std::byte*>(work.what.data);
  if (work.verb == Verb::send) link.outbox.emplace_back(data, data + work.what.length);
  link.work.push_back(work);
  return HEDDLE_OK;
}

heddle_result inject(heddle_connection* connection, heddle_header header, const void* payload, size_t length,
                     uint32_t) {
  Link& link = link_of(connection);
  if (const heddle_result result = admit(link); result != HEDDLE_OK) return result;
  Packet& message = link.outbox.emplace_back(sizeof header + length);
  std::memcpy(message.data(), &header, sizeof header);
  std::copy_n(static_cast<const std::byte*>(payload), length, message.data() + sizeof header);
  return HEDDLE_OK;
}

heddle_result inject_write(heddle_connection* connection, const void* data, size_t length, uint64_t address,
                           uint64_t key, uint32_t) {
  Link& link = link_of(connection);
  if (const heddle_result result = admit(link); result != HEDDLE_OK) return result;
  const heddle_work what{
      .data = const_cast<void*>(data), .length = length, .remote_address = address, .remote_key = key};
  if (!carry_out({Verb::write, what})) link.fail(HEDDLE_CAUSE_ACCESS);
  return HEDDLE_OK;
}

heddle_result list_devices(const heddle_host*, heddle_device_visitor visit, void* visitor, heddle_error*) {
  for (const char* variant : {"a", "b"}) {
    const heddle_device device{.size = sizeof device, .variant = variant, .name = "memory"};
    visit(visitor, &device);
  }
  return HEDDLE_OK;
}

heddle_result open_port(const heddle_open_params*, heddle_transport** transport, heddle_capabilities* offer,
                        heddle_error*) {
  const auto trait = [](int bit, std::uint32_t value) { return (fabric->traits >> bit & 1) != 0 ? value : 0; };
  offer->device = offer->path = "memory";
  offer->flags = trait(0, HEDDLE_CAP_ONE_SIDED) | trait(1, HEDDLE_CAP_ABORT) | trait(2, HEDDLE_CAP_REGISTER_LOCAL) |
                 trait(3, HEDDLE_CAP_SEND_AFTER_WRITE | HEDDLE_CAP_SENDER_FREE) | trait(4, HEDDLE_CAP_REVOKE) |
                 trait(0, trait(5, HEDDLE_CAP_ATOMICS));
  offer->max_message = 512;
  offer->receive_slots = HEDDLE_MIN_SLOTS + trait(6, 200);
  offer->max_inject = trait(7, 80);
  offer->max_inject_write = trait(3, trait(7, 32));
  offer->max_transfer = 1000;
  if (fabric->has_rails) {
    static const heddle_provider with_flush = [] {
      heddle_provider table = *heddle_provider_table();
      table.flush = [](heddle_connection* connection, void* context) {
        return post(connection, {Verb::flush, {.context = context}});
      };
      return table;
    }();
    offer->table = &with_flush;
    offer->flags |= HEDDLE_CAP_BONDS;
    offer->max_message = 4096;
  }
  *transport = reinterpret_cast<heddle_transport*>(new Port);
  return HEDDLE_OK;
}

void close_port(heddle_transport* transport) {
  for (Link& link : fabric->links) link.is_gone |= link.port == &port_of(transport);
  delete &port_of(transport);
}

heddle_result create_link(heddle_transport* transport, const heddle_connection_params* params,
                          heddle_connection** connection, heddle_address* address, heddle_error*) {
  *address = {.length = 1, .bytes = {static_cast<unsigned char>(fabric->links.size())}};
  fabric->links.push_back({.port = &port_of(transport), .owner = params->owner});
  *connection = reinterpret_cast<heddle_connection*>(&fabric->links.back());
  return HEDDLE_OK;
}

/// An address that names no link fails now, fails later or is never answered.
heddle_result connect_link(heddle_connection* connection, const heddle_address* peer, heddle_error* error) {
  Link& link = link_of(connection);
  if (peer->length != 1) return refuse(error, HEDDLE_CAUSE_OTHER);
  if (peer->bytes[0] < fabric->links.size()) {
    link.peer = &fabric->links[peer->bytes[0]];
    link.is_open = true;
    link.report(HEDDLE_EVENT_CONNECTED);
  } else if (peer->bytes[0] % 2 == 0) {
    link.fail(HEDDLE_CAUSE_PEER_LOST);
  }
  return HEDDLE_OK;
}

void disconnect_link(heddle_connection* connection) {
  Link& link = link_of(connection);
  for (const Link::Work& work : std::exchange(link.work, {})) link.report(HEDDLE_EVENT_RETURNED, work.what.context);
  link.report(HEDDLE_EVENT_RELEASED);
  link.is_gone = true;
}

heddle_result register_range(heddle_transport*, void* data, size_t length, uint32_t access,
                             heddle_registration** registration, heddle_error* error) {
  if (fabric->refuses_registration) return refuse(error, HEDDLE_CAUSE_LIMIT);
  const heddle_registration name{.remote_address = reinterpret_cast<std::uintptr_t>(data) % 8,
                                 .remote_key = ++fabric->last_key};
  fabric->registrations.push_back({name, static_cast<std::byte*>(data), length, access});
  *registration = &fabric->registrations.back();
  return HEDDLE_OK;
}

size_t poll_port(heddle_transport* transport, heddle_event* events, size_t capacity) {
  Port& port = port_of(transport);
  port.lent.clear();
  for (; port.lent.size() < capacity && !port.waiting.empty(); port.waiting.pop_front()) {
    events[port.lent.size()] = port.waiting.front().head;
    port.lent.push_back(std::move(port.waiting.front()));
  }
  return port.lent.size();
}

template <Verb verb>
heddle_result post_as(heddle_connection* connection, const heddle_work* work) {
  return post(connection, {verb, *work});
}

constexpr heddle_routes mock_routes{
    .size = sizeof(heddle_routes),
    .list =
        [](const heddle_route_params*, heddle_route_visitor visit, void* visitor, heddle_error*) {
          for (const char* name : {"one", "two"}) {
            const heddle_route route{.size = sizeof route, .name = name, .lanes = 2};
            visit(visitor, &route);
          }
          return HEDDLE_OK;
        },
    .reach = [](const heddle_address*, const heddle_address*) { return HEDDLE_REACH_SUBNET; }};

constexpr heddle_provider mock_table{
    .size = sizeof(heddle_provider),
    .abi = HEDDLE_PROVIDER_ABI,
    .list_devices = list_devices,
    .open = open_port,
    .close = close_port,
    .create_connection = create_link,
    .connect = connect_link,
    .disconnect = disconnect_link,
    .register_memory = register_range,
    .deregister =
        [](heddle_registration* gone) { fabric->registrations.remove_if([&](auto& each) { return &each == gone; }); },
    .inject = inject,
    .inject_write = inject_write,
    .send = post_as<Verb::send>,
    .write = post_as<Verb::write>,
    .read = post_as<Verb::read>,
    .poll = poll_port,
    .atomic =
        [](heddle_connection* connection, const heddle_work* work, heddle_atomic_kind kind, uint64_t operand,
           uint64_t expected) {
          const Verb verb = kind == HEDDLE_ATOMIC_FETCH_ADD ? Verb::fetch_add : Verb::compare_swap;
          return post(connection, {verb, *work, operand, expected});
        },
    .extension = [](const char* name) -> const void* {
      return fabric && fabric->has_rails && std::string_view(name) == HEDDLE_ROUTES ? &mock_routes : nullptr;
    },
    .flags = HEDDLE_PROVIDER_QUICK_SETUP,  // so that an input always takes the same course
};

}  // namespace

void Link::report(heddle_event_kind kind, const void* data) const {
  port->waiting.push_back({.head = {.kind = kind, .owner = owner, .data = data}});
}

void Link::receive(const Packet& message) {
  if (!is_open || has_failed || is_gone) return;
  report(HEDDLE_EVENT_MESSAGE);
  Port::Event& event = port->waiting.back();
  event.message = message;
  event.head.data = event.message.data();
  event.head.length = static_cast<std::uint32_t>(message.size());
}

void Link::complete_one() {
  if (work.empty() || has_failed || is_gone) return;
  if (!peer || peer->is_gone) return fail(HEDDLE_CAUSE_PEER_LOST);
  if (!carry_out(work.front())) return fail(HEDDLE_CAUSE_ACCESS);
  report(HEDDLE_EVENT_COMPLETED, work.front().what.context);
  work.pop_front();
}

void Link::fail(heddle_cause cause) {
  if (is_gone || std::exchange(has_failed, true)) return;
  refuse(&error, cause);
  report(HEDDLE_EVENT_FAILED, &error);
}

Fabric::Fabric(std::uint8_t chosen, bool with_rails)
    : traits(with_rails ? chosen | 0x3f : chosen), has_rails(with_rails) {
  fabric = this;
}
Fabric::~Fabric() { fabric = nullptr; }

}  // namespace heddle::fuzz

const heddle_provider* heddle_provider_table() { return &heddle::fuzz::mock_table; }
