/* A provider without the inspection extension: shm (the file HEDDLE_TEST_SHM), with the devices and the one fault that
 * HEDDLE_TEST_FAULT names:
 *
 *   none      one device, which works
 *   list      the process dies when asked for devices
 *   open      three devices: opening the first kills the process, the second never returns, and the third works
 *   shorten   a write of over 1000 bytes leaves out its last byte
 *   text      a name and a problem that would drive a terminal
 *
 * As a memory domain, it kills the process that loads it. With the fault `allocate` it is cuda (HEDDLE_TEST_CUDA), and
 * kills the process that asks for memory.
 */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "heddle/domain.h"
#include "heddle/provider.h"

static const heddle_provider* inner;
static const char* fault;

static bool fault_is(const char* name) { return strcmp(fault, name) == 0; }

static void offer(heddle_device_visitor visit, void* visitor, const char* name, const char* problem) {
  const heddle_device device = {.size = sizeof device, .variant = "", .name = name, .problem = problem};
  visit(visitor, &device);
}

static heddle_result list_devices(const heddle_host* host, heddle_device_visitor visit, void* visitor,
                                  heddle_error* error) {
  (void)host, (void)error;
  if (fault_is("list")) abort();
  if (fault_is("open")) {
    offer(visit, visitor, "crashing", NULL);
    offer(visit, visitor, "hanging", NULL);
  }
  if (fault_is("text")) {
    offer(visit, visitor, "red\033[31m\xc2\x9b", NULL);
    offer(visit, visitor, "loud", "bell\a\nforged line \xff");
  }
  offer(visit, visitor, "sound", NULL);
  return HEDDLE_OK;
}

static heddle_result open_transport(const heddle_open_params* params, heddle_transport** transport,
                                    heddle_capabilities* capabilities, heddle_error* error) {
  if (strcmp(params->device, "crashing") == 0 || strchr(params->device, '?')) abort();
  while (strcmp(params->device, "hanging") == 0) pause();
  const heddle_result result = inner->open(params, transport, capabilities, error);
  capabilities->max_inject_write = 0;
  return result;
}

static heddle_result write_memory(heddle_connection* connection, const heddle_work* work) {
  heddle_work changed = *work;
  if (work->length > 1000 && fault_is("shorten")) --changed.length;
  return inner->write(connection, &changed);
}

static void* find_entry(const char* variable, const char* name) {
  const char* file = getenv(variable);
  void* library = file ? dlopen(file, RTLD_NOW | RTLD_LOCAL) : NULL;
  return library ? dlsym(library, name) : NULL;
}

const heddle_provider* heddle_provider_table(void) {
  static heddle_provider outer;
  const heddle_provider* (*entry)(void) = NULL;
  *(void**)&entry = find_entry("HEDDLE_TEST_SHM", "heddle_provider_table");
  fault = getenv("HEDDLE_TEST_FAULT");
  if (!entry || !fault) return NULL;
  inner = entry();
  outer = *inner;
  outer.size = offsetof(heddle_provider, extension); /* as a plugin from before there were extensions */
  outer.list_devices = list_devices;
  outer.open = open_transport;
  outer.write = write_memory;
  return &outer;
}

static heddle_result allocate(const heddle_gpu* gpu, size_t length, void** data, heddle_error* error) {
  (void)gpu, (void)length, (void)data, (void)error;
  abort();
}

const heddle_domain* heddle_domain_table(void) {
  static heddle_domain outer;
  const heddle_domain* (*entry)(void) = NULL;
  *(void**)&entry = find_entry("HEDDLE_TEST_CUDA", "heddle_domain_table");
  fault = getenv("HEDDLE_TEST_FAULT");
  if (!entry || !fault || !fault_is("allocate")) abort();
  outer = *entry();
  outer.allocate = allocate;
  return &outer;
}
