// The plugin's entry point.
#include <fmt/core.h>

#include "common/refusal.hpp"
#include "transport.hpp"

namespace heddle::shm {
namespace {

constexpr const char* device_name = "memory";
// Longer puts are not worth a refusal when the ring lacks room for all of one.
constexpr std::uint32_t largest_inject_write = least_ring / 4;

template <class Body>
heddle_result guarded(heddle_error* error, Body body) noexcept {
  try {
    body();
    return HEDDLE_OK;
  } catch (const std::bad_alloc&) {
    return refuse(error, HEDDLE_CAUSE_LIMIT, "out of memory");
  } catch (const std::exception& thrown) {
    const auto* failure = dynamic_cast<const Failure*>(&thrown);
    return refuse(error, failure ? failure->cause : HEDDLE_CAUSE_LIMIT, thrown.what());
  }
}

std::string setting(const heddle_host& host, const char* key) {
  const char* value = host.setting(&host, key);
  if (!value) throw Failure(HEDDLE_CAUSE_SETTING, fmt::format("the core is too old to have the setting {}", key));
  return value;
}

Transport* open(const heddle_open_params& params, heddle_capabilities& capabilities) {
  const std::size_t ring_size = std::stoul(setting(*params.host, "shm.ring_size")) & ~(4 * cache_line - 1);
  const std::string wish = setting(*params.host, "shm.cross_memory");
  const CrossMemory named = wish == "on" ? CrossMemory::on : CrossMemory::off;

  capabilities.device = device_name;
  capabilities.path = "rings";
  capabilities.flags = HEDDLE_CAP_ONE_SIDED | HEDDLE_CAP_SEND_AFTER_WRITE | HEDDLE_CAP_ABORT | HEDDLE_CAP_REVOKE |
                       HEDDLE_CAP_CHEAP_REGISTRATION;
  capabilities.max_message = capabilities.max_inject = ring_size / 4 + sizeof(heddle_header);
  capabilities.receive_slots = least_ring / cache_line;
  capabilities.max_inject_write = largest_inject_write;
  capabilities.max_transfer = SIZE_MAX;
  const bool has_thread = params.size > offsetof(heddle_open_params, setup_thread);
  return new Transport(ring_size, wish == "auto" ? CrossMemory::automatic : named,
                       has_thread ? params.setup_thread : nullptr);
}

Address decode(const heddle_address& peer) {
  const auto address = snapshot<Address>(peer.bytes);
  if (peer.length != sizeof address || address.version != format_version) {
    throw Failure(HEDDLE_CAUSE_NONSENSE,
                  fmt::format("the peer's address is not one of shm's format {}", format_version));
  }
  return address;
}

Bytes bytes(const void* data, std::size_t length) noexcept { return {static_cast<const std::byte*>(data), length}; }
Transport& as(heddle_transport* transport) noexcept { return *static_cast<Transport*>(transport); }
Connection& as(heddle_connection* connection) noexcept { return *static_cast<Connection*>(connection); }
Registration& as(const heddle_registration* registration) noexcept {
  return *static_cast<Registration*>(const_cast<heddle_registration*>(registration));
}

heddle_result describe_connection(heddle_connection* self, heddle_detail_visitor visit, void* visitor,
                                  heddle_error* error) {
  return guarded(error, [&] { as(self).describe(visit, visitor); });
}

heddle_result describe_device(const heddle_device*, heddle_detail_visitor visit, void* visitor, heddle_error*) {
  visit(visitor, "reach", "host");
  return HEDDLE_OK;
}

constexpr heddle_inspection inspection{
    .size = sizeof inspection, .describe_connection = describe_connection, .describe_device = describe_device};

void add_control_calls(heddle_provider& table) noexcept {
  table.list_devices = [](const heddle_host*, heddle_device_visitor visit, void* visitor, heddle_error*) {
    const heddle_device device{.size = sizeof device, .variant = "", .name = device_name};
    visit(visitor, &device);
    return HEDDLE_OK;
  };
  table.open = [](const heddle_open_params* params, heddle_transport** transport, heddle_capabilities* capabilities,
                  heddle_error* error) { return guarded(error, [&] { *transport = open(*params, *capabilities); }); };
  table.close = [](heddle_transport* self) { delete &as(self); };
  table.create_connection = [](heddle_transport* self, const heddle_connection_params* params,
                               heddle_connection** connection, heddle_address* address, heddle_error* error) {
    return guarded(error, [&] {
      Connection& created = as(self).create_connection(params->owner, params->dialler != 0);
      *connection = &created;
      address->length = sizeof(Address);
      std::memcpy(address->bytes, &created.address(), sizeof(Address));
    });
  };
  table.connect = [](heddle_connection* self, const heddle_address* peer, heddle_error* error) {
    return guarded(error, [&] { as(self).connect(decode(*peer)); });
  };
  table.disconnect = [](heddle_connection* self) { as(self).disconnect(); };
  table.register_memory = [](heddle_transport* self, void* data, std::size_t length, std::uint32_t access,
                             heddle_registration** registration, heddle_error* error) {
    return guarded(error, [&] {
      *registration = &as(self).registry().add(as(self), {static_cast<std::byte*>(data), length}, access);
    });
  };
  table.deregister = [](heddle_registration* self) { as(self).transport->deregister(as(self)); };
  table.share = [](heddle_connection* self, const heddle_registration* registration, const heddle_segment* segment) {
    as(self).share(as(registration), *segment);
  };
  table.unshare = [](const heddle_registration* self) { as(self).transport->withdraw(as(self)); };
  table.look_everywhere = [](heddle_transport* self) { as(self).check_sockets(); };
  table.wait_descriptor = [](heddle_transport* self) { return as(self).descriptor(); };
  table.arm = [](heddle_transport* self) { return as(self).arm() ? 1 : 0; };
  table.extension = [](const char* name) -> const void* {
    return std::string_view(name) == HEDDLE_INSPECTION ? &inspection : nullptr;
  };
}

heddle_provider make_table() noexcept {
  heddle_provider table{.size = sizeof table, .abi = HEDDLE_PROVIDER_ABI, .flags = HEDDLE_PROVIDER_QUICK_SETUP};
  // Where there are threads, the first such call waits some milliseconds for the kernel, which `open` must not.
  register_for_membarrier();
  add_control_calls(table);
  table.inject = [](heddle_connection* self, heddle_header header, const void* payload, std::size_t length,
                    std::uint32_t) noexcept { return as(self).inject(header, bytes(payload, length)); };
  table.inject_pair = [](heddle_connection* self, heddle_header header, const void* first, std::size_t first_length,
                         const void* second, std::size_t second_length) noexcept {
    return as(self).inject(header, bytes(first, first_length), static_cast<const std::byte*>(second), second_length);
  };
  table.inject_write = [](heddle_connection* self, const void* data, std::size_t length, std::uint64_t address,
                          std::uint64_t key,
                          std::uint32_t) noexcept { return as(self).inject_write(bytes(data, length), address, key); };
  table.write_now = [](heddle_connection* self, const void* data, std::size_t length, std::uint64_t address,
                       std::uint64_t key) noexcept { return as(self).write_now(bytes(data, length), address, key); };
  table.send = [](heddle_connection* self, const heddle_work* work) noexcept { return as(self).send(*work); };
  table.write = [](heddle_connection* self, const heddle_work* work) noexcept { return as(self).write(*work); };
  table.read = [](heddle_connection* self, const heddle_work* work) noexcept { return as(self).read(*work); };
  table.flush = [](heddle_connection* self, void* context) noexcept { return as(self).flush(context); };
  table.poll = [](heddle_transport* self, heddle_event* events, std::size_t capacity) noexcept {
    return as(self).poll(events, capacity);
  };
  return table;
}

}  // namespace
}  // namespace heddle::shm

const heddle_provider* heddle_provider_table() {
  static const heddle_provider table = heddle::shm::make_table();
  return &table;
}
