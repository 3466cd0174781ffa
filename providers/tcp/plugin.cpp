// The plugin's entry point.
#include <cstdlib>
#include <stdexcept>
#include <string_view>

#include "common/refusal.hpp"
#include "transport.hpp"

namespace heddle::tcp {
namespace {

constexpr const char* device_name = "sockets";
/// A slot costs no memory here, so this is the most that the core can count.
constexpr std::uint32_t receive_slots = 1023;

/// Only a lack of memory or descriptors makes a step throw.
template <class Step>
heddle_result attempt(heddle_error* error, Step step) noexcept try {
  step();
  return HEDDLE_OK;
} catch (const std::bad_alloc&) {
  return refuse(error, HEDDLE_CAUSE_LIMIT, "out of memory");
} catch (const std::exception& thrown) {
  return refuse(error, HEDDLE_CAUSE_LIMIT, thrown.what());
}

Transport& as(heddle_transport* transport) noexcept { return *static_cast<Transport*>(transport); }
Connection& as(heddle_connection* connection) noexcept { return *static_cast<Connection*>(connection); }

heddle_result list_devices(const heddle_host*, heddle_device_visitor visit, void* visitor, heddle_error*) {
  const heddle_device device{.size = sizeof device, .variant = "", .name = device_name};
  visit(visitor, &device);
  return HEDDLE_OK;
}

heddle_result open(const heddle_open_params* params, heddle_transport** transport, heddle_capabilities* capabilities,
                   heddle_error* error) {
  capabilities->device = device_name;
  capabilities->path = "stream";
  capabilities->flags = HEDDLE_CAP_SOCKET | HEDDLE_CAP_ABORT | HEDDLE_CAP_TAIL | HEDDLE_CAP_ONE_SIDED |
                        HEDDLE_CAP_CHEAP_REGISTRATION | HEDDLE_CAP_BONDS;
  capabilities->max_message = longest_message;
  capabilities->receive_slots = receive_slots;
  capabilities->max_transfer = longest_read;
  const std::chrono::nanoseconds timeout(
      std::strtoll(params->host->setting(params->host, "peer.timeout"), nullptr, 10));
  return attempt(error, [&] { *transport = new Transport(timeout); });
}

heddle_result create_connection(heddle_transport* self, const heddle_connection_params* params,
                                heddle_connection** connection, heddle_address* address, heddle_error* error) {
  address->length = sizeof format_version;
  address->bytes[0] = format_version;
  return attempt(error, [&] { *connection = &as(self).create_connection(params->owner); });
}

heddle_result connect(heddle_connection* self, const heddle_address* peer, heddle_error* error) {
  if (peer->length == 0 || peer->bytes[0] != format_version)
    return refuse(error, HEDDLE_CAUSE_NONSENSE, "the peer speaks another version of tcp's format");
  as(self).connect();
  return HEDDLE_OK;
}

heddle_result register_memory(heddle_transport* self, void* data, std::size_t length, std::uint32_t access,
                              heddle_registration** registration, heddle_error* error) {
  const std::span readable(static_cast<const std::byte*>(data), (access & HEDDLE_ACCESS_REMOTE_READ) != 0 ? length : 0);
  return attempt(error, [&] { *registration = &as(self).add_registration(readable); });
}

void deregister(heddle_registration* self) {
  auto& registration = *static_cast<Registration*>(self);
  registration.transport->deregister(registration);
}

heddle_result read(heddle_connection* self, const heddle_work* work) {
  const heddle_result result = as(self).read(*work);
  as(self).transport.flush(as(self));
  return result;
}

void send_control(heddle_connection* self, const void* data, std::size_t length) {
  as(self).send_control({static_cast<const std::byte*>(data), length});
  as(self).transport.flush(as(self));
}

int is_moving(heddle_connection* self, std::uint64_t nanoseconds) {
  const heddle_socket* const socket = as(self).socket();
  return socket && has_moved(socket->descriptor, std::chrono::nanoseconds(nanoseconds)) ? 1 : 0;
}

constexpr heddle_provider table{
    .size = sizeof table,
    .abi = HEDDLE_PROVIDER_ABI,
    .list_devices = list_devices,
    .open = open,
    .close = [](heddle_transport* self) { delete &as(self); },
    .create_connection = create_connection,
    .connect = connect,
    .disconnect = [](heddle_connection* self) { as(self).transport.disconnect(as(self)); },
    .register_memory = register_memory,
    .deregister = deregister,
    .send = [](heddle_connection* self, const heddle_work* work) { return as(self).transport.send(as(self), *work); },
    .read = read,
    .poll = [](heddle_transport* self, heddle_event* events,
               std::size_t capacity) { return as(self).poll(events, capacity); },
    .wait_descriptor = [](heddle_transport* self) { return as(self).sockets().descriptor(); },
    .arm = [](heddle_transport* self) { return as(self).arm() ? 1 : 0; },
    .look_everywhere = [](heddle_transport* self) { as(self).sockets().hasten(); },
    .flags = HEDDLE_PROVIDER_QUICK_SETUP,
    .take_socket = [](heddle_connection* self,
                      heddle_socket* socket) { as(self).transport.take_socket(as(self), *socket); },
    .send_control = send_control,
    .has_moved = is_moving,
};

}  // namespace
}  // namespace heddle::tcp

const heddle_provider* heddle_provider_table() { return &heddle::tcp::table; }
