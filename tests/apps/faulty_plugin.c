/* A provider that is another one (the file HEDDLE_TEST_INNER) with the one fault that HEDDLE_TEST_FAULT names:
 *
 *   flip      the last byte of the 100th long message arrives wrong
 *   shorten   the 100th long write or read leaves out its last byte
 *   crash     the process dies at the 100th long message
 *   hang      the call that brings the 100th long message never returns
 *   list      the process dies when asked for devices
 *   abi       the table is of another ABI
 */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "heddle/provider.h"

enum { long_length = 1000, unlucky_turn = 100 };

static heddle_provider inner;
static heddle_provider outer;
static const char* fault;

static bool fault_is(const char* name) { return strcmp(fault, name) == 0; }

static heddle_result list_devices(const heddle_host* host, heddle_device_visitor visit, void* visitor,
                                  heddle_error* error) {
  if (fault_is("list")) abort();
  return inner.list_devices(host, visit, visitor, error);
}

static size_t poll_events(heddle_transport* transport, heddle_event* events, size_t capacity) {
  static int turn;
  const size_t count = inner.poll(transport, events, capacity);
  for (size_t i = 0; i < count; ++i) {
    if (events[i].kind != HEDDLE_EVENT_MESSAGE || events[i].length < long_length || ++turn != unlucky_turn) continue;
    if (fault_is("flip")) ((unsigned char*)events[i].data)[events[i].length - 1] ^= 1;
    if (fault_is("crash")) abort();
    while (fault_is("hang")) pause();
  }
  return count;
}

static heddle_result transfer(heddle_result (*call)(heddle_connection*, const heddle_work*),
                              heddle_connection* connection, const heddle_work* work) {
  static int turn = 1;
  heddle_work changed = *work;
  if (work->length >= long_length && turn == unlucky_turn && fault_is("shorten")) --changed.length;
  const heddle_result result = call(connection, &changed);
  if (work->length >= long_length && result == HEDDLE_OK) ++turn;
  return result;
}

static heddle_result write_memory(heddle_connection* connection, const heddle_work* work) {
  return transfer(inner.write, connection, work);
}

static heddle_result read_memory(heddle_connection* connection, const heddle_work* work) {
  return transfer(inner.read, connection, work);
}

static heddle_result open_transport(const heddle_open_params* params, heddle_transport** transport,
                                    heddle_capabilities* capabilities, heddle_error* error);

static const heddle_provider* wrap(const heddle_provider* table) {
  inner = outer = *table;
  outer.list_devices = list_devices;
  outer.open = open_transport;
  outer.poll = poll_events;
  outer.write = write_memory;
  outer.read = read_memory;
  return &outer;
}

static heddle_result open_transport(const heddle_open_params* params, heddle_transport** transport,
                                    heddle_capabilities* capabilities, heddle_error* error) {
  const heddle_result result = inner.open(params, transport, capabilities, error);
  /* So that puts and gets reach the calls above. */
  capabilities->flags |= HEDDLE_CAP_REVOKE;
  if (result == HEDDLE_OK && capabilities->table) capabilities->table = wrap(capabilities->table);
  return result;
}

const heddle_provider* heddle_provider_table(void) {
  static const heddle_provider foreign = {.size = sizeof foreign, .abi = HEDDLE_PROVIDER_ABI + 98};
  fault = getenv("HEDDLE_TEST_FAULT");
  if (!fault) return NULL;
  if (fault_is("abi")) return &foreign;
  const char* file = getenv("HEDDLE_TEST_INNER");
  void* library = file ? dlopen(file, RTLD_NOW | RTLD_LOCAL) : NULL;
  const heddle_provider* (*entry)(void) = NULL;
  if (library) *(void**)&entry = dlsym(library, "heddle_provider_table");
  return entry ? wrap(entry()) : NULL;
}
