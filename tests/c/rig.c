#include "rig.h"

#include <stdio.h>
#include <stdlib.h>

const char* provider(void) {
  const char* name = getenv("HEDDLE_PROVIDER");
  CHECK(name != NULL);
  return name;
}

bool provider_is(const char* name) { return strcmp(provider(), name) == 0; }

heddle_context* context_with(const char* key, const char* value) {
  heddle_settings* settings;
  heddle_context* context;
  OK(heddle_settings_create(&settings));
  OK(heddle_settings_set(settings, "provider", provider(), NULL));
  OK(heddle_settings_set(settings, "close.timeout", "60s", NULL));
  if (key) OK(heddle_settings_set(settings, key, value, NULL));
  const heddle_context_options options = {.size = sizeof options, .settings = settings};
  OK(heddle_context_create(&options, &context));
  heddle_settings_destroy(settings);
  return context;
}

Rig rig_with(const char* key, const char* value) {
  Rig rig = {.context = context_with(key, value)};
  heddle_op op;
  OK(heddle_worker_create(rig.context, NULL, &rig.worker));
  OK(heddle_listener_create(rig.worker, "127.0.0.1:0", NULL, &rig.listener));
  OK(heddle_worker_connect(rig.worker, heddle_listener_address(rig.listener), NULL, &op));
  rig.near = DONE(&op).endpoint;
  OK(heddle_listener_accept(rig.listener, NULL, &op));
  rig.far = DONE(&op).endpoint;
  CHECK_TEXT(info_of(rig.near).provider, provider());
  return rig;
}

Rig rig_open(void) { return rig_with(NULL, NULL); }

void rig_close(Rig* rig) {
  heddle_endpoint_release(rig->near);
  heddle_endpoint_release(rig->far);
  heddle_listener_destroy(rig->listener);
  heddle_worker_destroy(rig->worker);
  heddle_context_destroy(rig->context);
}

heddle_outcome finish_at(const char* file, int line, heddle_op* op) {
  heddle_outcome outcome;
  check_code(file, line, "the operation", heddle_op_finish(op, &outcome), HEDDLE_CODE_OK, NULL);
  check_code(file, line, "its outcome", outcome.code, HEDDLE_CODE_OK, NULL);
  return outcome;
}

void note_call(void* user, const heddle_outcome* outcome) {
  Calls* calls = user;
  ++calls->count;
  calls->outcome = *outcome;
  snprintf(calls->error, sizeof calls->error, "%s", heddle_last_error());
}

static unsigned char byte_at(size_t index, unsigned seed) { return (unsigned char)(index % 251 + seed); }

unsigned char* pattern(size_t length, unsigned seed) {
  unsigned char* data = malloc(length + 1);
  CHECK(data != NULL);
  for (size_t index = 0; index < length; ++index) data[index] = byte_at(index, seed);
  return data;
}

bool has_pattern(const void* data, size_t length, unsigned seed) {
  for (size_t index = 0; index < length; ++index) {
    if (((const unsigned char*)data)[index] != byte_at(index, seed)) return false;
  }
  return true;
}

heddle_endpoint_info info_of(heddle_endpoint* endpoint) {
  heddle_endpoint_info info = {.size = sizeof info};
  OK(heddle_endpoint_get_info(endpoint, &info));
  return info;
}

heddle_counters counters_of(const heddle_endpoint* endpoint) {
  heddle_counters counters = {.size = sizeof counters};
  OK(heddle_endpoint_counters(endpoint, &counters));
  return counters;
}

const char* detail_named(const heddle_detail* details, size_t count, const char* name) {
  for (size_t index = 0; index < count; ++index) {
    if (strcmp(details[index].name, name) == 0) return details[index].value;
  }
  return NULL;
}

int run_doomed_peer(const char* address) {
  heddle_worker* worker;
  heddle_op op;
  OK(heddle_worker_create(context_with(NULL, NULL), NULL, &worker));
  OK(heddle_worker_connect(worker, address, NULL, &op));
  OK(heddle_endpoint_closed(DONE(&op).endpoint, NULL, &op));
  heddle_op_wait_for(&op, PATIENCE);
  return 1;
}
