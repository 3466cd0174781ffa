#include "api/meddler.hpp"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

#include "heddle/provider_routes.h"

namespace {

heddle::test::Meddling meddling;
const heddle_provider* real = nullptr;
std::map<heddle_connection*, void*> owners;
std::optional<heddle_event> lost;

heddle_result open_transport(const heddle_open_params* params, heddle_transport** transport,
                             heddle_capabilities* capabilities, heddle_error* error) {
  if (meddling.before_opening) meddling.before_opening();
  const heddle_result result = real->open(params, transport, capabilities, error);
  if (meddling.largest_registration != 0) capabilities->flags |= HEDDLE_CAP_REGISTER_LOCAL;
  if (meddling.claims_revoke) capabilities->flags |= HEDDLE_CAP_REVOKE;
  return result;
}

const void* find_extension(const char* name) {
  const void* const found = real->extension ? real->extension(name) : nullptr;
  if (!found || std::string_view(name) != HEDDLE_ROUTES) return found;
  static const heddle_routes inner = *static_cast<const heddle_routes*>(found);
  static const heddle_routes routes{sizeof routes,
                                    [](auto... arguments) {
                                      if (meddling.before_routing) meddling.before_routing();
                                      return inner.list(arguments...);
                                    },
                                    inner.reach};
  return &routes;
}

heddle_result create_connection(heddle_transport* transport, const heddle_connection_params* params,
                                heddle_connection** connection, heddle_address* address, heddle_error* error) {
  const heddle_result result = real->create_connection(transport, params, connection, address, error);
  if (result == HEDDLE_OK) owners[*connection] = params->owner;
  return result;
}

size_t poll_transport(heddle_transport* transport, heddle_event* events, size_t capacity) {
  if (!lost) return real->poll(transport, events, capacity);
  events[0] = *std::exchange(lost, std::nullopt);
  return 1;
}

heddle_result register_memory(heddle_transport* transport, void* data, size_t length, uint32_t access,
                              heddle_registration** registration, heddle_error* error) {
  if (meddling.largest_registration == 0 || length <= meddling.largest_registration) {
    return real->register_memory(transport, data, length, access, registration, error);
  }
  error->cause = HEDDLE_CAUSE_LIMIT;
  std::snprintf(error->message, sizeof error->message, "the meddler refuses %zu bytes", length);
  return HEDDLE_FAILED;
}

heddle_result send_message(heddle_connection* connection, const heddle_work* work) {
  if (std::exchange(meddling.lose_message, false)) {
    lost = {.kind = HEDDLE_EVENT_COMPLETED, .owner = owners.at(connection), .data = work->context};
    return HEDDLE_OK;
  }
  heddle_work edited = *work;
  if (meddling.edit) meddling.edit(edited);
  return real->send(connection, &edited);
}

heddle_result write_memory(heddle_connection* connection, const heddle_work* work) {
  ++((work->flags & HEDDLE_POST_MORE) != 0 ? meddling.deferred_writes : meddling.doorbells);
  return real->write(connection, work);
}

}  // namespace

heddle::test::Meddling& heddle_test_meddling() { return meddling; }

const heddle_provider* heddle_provider_table() {
  static heddle_provider table;
  const char* const inner = std::getenv("HEDDLE_TEST_INNER");
  void* library = ::dlopen(inner ? inner : HEDDLE_OFI_PLUGIN, RTLD_NOW);
  if (!library) return nullptr;
  real = reinterpret_cast<decltype(&heddle_provider_table)>(::dlsym(library, "heddle_provider_table"))();
  table = *real;
  table.flags = 0;
  table.list_devices = [](auto... arguments) {
    if (meddling.before_listing) meddling.before_listing();
    return real->list_devices(arguments...);
  };
  table.extension = find_extension;
  table.open = open_transport;
  table.register_memory = register_memory;
  table.create_connection = create_connection;
  table.poll = poll_transport;
  table.send = send_message;
  table.write = write_memory;
  table.ring = [](heddle_connection*) { ++meddling.doorbells; };
  return &table;
}
