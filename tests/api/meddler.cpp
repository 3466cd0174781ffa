#include "api/meddler.hpp"

#include <dlfcn.h>

#include <cstdio>
#include <utility>

namespace {

heddle::test::Meddling meddling;
const heddle_provider* real = nullptr;

heddle_result open_transport(const heddle_open_params* params, heddle_transport** transport,
                             heddle_capabilities* capabilities, heddle_error* error) {
  const heddle_result result = real->open(params, transport, capabilities, error);
  if (meddling.largest_registration != 0) capabilities->flags |= HEDDLE_CAP_REGISTER_LOCAL;
  return result;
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
  heddle_work edited = *work;
  if (meddling.edit) meddling.edit(edited);
  return real->send(connection, &edited);
}

heddle_result write_memory(heddle_connection* connection, const heddle_work* work) {
  ++((work->flags & HEDDLE_POST_MORE) != 0 ? meddling.deferred_writes : meddling.doorbells);
  if (!std::exchange(meddling.hold_write, false)) return real->write(connection, work);
  meddling.post_held_write = [connection, held = *work] { real->write(connection, &held); };
  return HEDDLE_OK;
}

}  // namespace

heddle::test::Meddling& heddle_test_meddling() { return meddling; }

const heddle_provider* heddle_provider_table() {
  static heddle_provider table;
  void* library = ::dlopen(HEDDLE_OFI_PLUGIN, RTLD_NOW);
  if (!library) return nullptr;
  real = reinterpret_cast<decltype(&heddle_provider_table)>(::dlsym(library, "heddle_provider_table"))();
  table = *real;
  table.open = open_transport;
  table.register_memory = register_memory;
  table.send = send_message;
  table.write = write_memory;
  table.ring = [](heddle_connection*) { ++meddling.doorbells; };
  return &table;
}
