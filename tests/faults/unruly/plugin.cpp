// A provider for tests. It wraps the plugin in the file HEDDLE_TEST_INNER, or else the ofi plugin, takes every liberty
// that the ABI allows and it is asked to, and aborts if the core takes one that the ABI does not allow.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

#include "census.hpp"
#include "connection.hpp"

namespace heddle::unruly {
namespace {

heddle_provider load_inner() {
  const char* const named = std::getenv("HEDDLE_TEST_INNER");
  void* const library = ::dlopen(named ? named : HEDDLE_OFI_PLUGIN, RTLD_NOW | RTLD_LOCAL);
  void* const entry = library ? ::dlsym(library, "heddle_provider_table") : nullptr;
  if (!entry) give_up(std::string("cannot load the inner plugin: ") + ::dlerror());
  std::fprintf(stderr, "heddle-unruly: %s\n", recipe().c_str());
  return copy_of(*reinterpret_cast<decltype(&heddle_provider_table)>(entry)());
}

const heddle_provider& inner_plugin() {
  static const heddle_provider table = load_inner();
  return table;
}

auto on(heddle_transport* handle, auto call) {
  const std::shared_ptr<Transport> transport = ledgers().transports.find(handle);
  const Transport::Turn turn(*transport);
  return call(*transport);
}

auto on(heddle_connection* handle, auto call) {
  const std::shared_ptr<Connection> connection = ledgers().connections.find(handle);
  const Transport::Turn turn(connection->transport);
  return call(*connection);
}

heddle_result post_on(heddle_connection* handle, const Work& work) {
  return on(handle, [&](Connection& connection) { return connection.post(work); });
}

template <Work::Call Kind>
heddle_result post_work(heddle_connection* handle, const heddle_work* work) {
  return post_on(handle, {Kind, *work});
}

heddle_result open_transport(const heddle_open_params* params, heddle_transport** result,
                             heddle_capabilities* capabilities, heddle_error* error);

constexpr heddle_provider every_call{
    .size = sizeof(heddle_provider),
    .abi = HEDDLE_PROVIDER_ABI,
    .list_devices = [](auto... arguments) { return inner_plugin().list_devices(arguments...); },
    .open = open_transport,
    .close =
        [](heddle_transport* handle) {
          on(handle, [](Transport& transport) { transport.close(); });
          ledgers().transports.remove(handle);
        },
    .create_connection =
        [](heddle_transport* handle, const heddle_connection_params* params, heddle_connection** result,
           heddle_address* address, heddle_error* error) {
          return on(handle, [&](Transport& it) { return it.create_connection(*params, *result, *address, *error); });
        },
    .connect =
        [](heddle_connection* handle, const heddle_address* peer, heddle_error* error) {
          return on(handle, [&](Connection& it) { return it.connect(*peer, *error); });
        },
    .disconnect = [](heddle_connection* handle) { on(handle, [](Connection& it) { it.disconnect(); }); },
    .register_memory =
        [](heddle_transport* handle, void* data, size_t length, uint32_t access, heddle_registration** result,
           heddle_error* error) {
          return ledgers().transports.find(handle)->register_memory(data, length, access, *result, *error);
        },
    .deregister = Transport::deregister,
    .inject = [](heddle_connection* handle,
                 auto... arguments) { return on(handle, [&](Connection& it) { return it.inject(arguments...); }); },
    .inject_write =
        [](heddle_connection* handle, auto... arguments) {
          return on(handle, [&](Connection& it) { return it.inject_write(arguments...); });
        },
    .send = post_work<Work::Call::send>,
    .write = post_work<Work::Call::write>,
    .read = post_work<Work::Call::read>,
    .flush = [](heddle_connection* handle,
                void* context) { return post_on(handle, {Work::Call::flush, {.context = context}}); },
    .ring = [](heddle_connection* handle) { on(handle, [](Connection& it) { it.ring(); }); },
    .poll = [](heddle_transport* handle, heddle_event* events,
               size_t capacity) { return on(handle, [&](Transport& it) { return it.poll({events, capacity}); }); },
    .wait_descriptor = [](heddle_transport* handle) { return ledgers().transports.find(handle)->wait_descriptor(); },
    .arm = [](heddle_transport* handle) { return on(handle, [](Transport& it) { return it.arm() ? 1 : 0; }); },
    .atomic = [](heddle_connection* handle, const heddle_work* work, heddle_atomic_kind kind, uint64_t operand,
                 uint64_t expected) { return post_on(handle, {Work::Call::atomic, *work, kind, operand, expected}); },
    .inject_pair =
        [](heddle_connection* handle, auto... arguments) {
          return on(handle, [&](Connection& it) { return it.inject_pair(arguments...); });
        },
};

heddle_result open_transport(const heddle_open_params* params, heddle_transport** result,
                             heddle_capabilities* capabilities, heddle_error* error) {
  const auto transport = std::make_shared<Transport>(inner_plugin());
  if (transport->open(*params, every_call, *capabilities, *error) != HEDDLE_OK) return HEDDLE_FAILED;
  ledgers().transports.add(transport.get(), transport);
  *result = reinterpret_cast<heddle_transport*>(transport.get());
  return HEDDLE_OK;
}

}  // namespace

Census census() { return {ledgers().transports.size(), ledgers().connections.size(), ledgers().registrations.size()}; }

}  // namespace heddle::unruly

const heddle_provider* heddle_provider_table() {
  // Now, while the core undoes what loading does to the process.
  heddle::unruly::inner_plugin();
  return &heddle::unruly::every_call;
}
