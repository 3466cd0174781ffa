/* A NULL where something is needed is refused, in words that name the call and the argument. */
#include <stdio.h>
#include <stdlib.h>

#include "rig.h"

static void expect_named(const char* file, int line, const char* call, const char* argument) {
  char expected[128];
  snprintf(expected, sizeof expected, "%.*s: %s is NULL", (int)strcspn(call, "("), call, argument);
  check_text(file, line, "the last error", heddle_last_error(), expected, false);
}

#define NEEDS(argument, call) (FAILS(call, INVALID_ARGUMENT, ""), expect_named(__FILE__, __LINE__, #call, argument))
#define GIVES_ZERO(argument, call) (CHECK(!(call)), expect_named(__FILE__, __LINE__, #call, argument))

static void never_visit(void* user, const heddle_device_info* device) { CHECK(user && !device); }
static void never_visit_rail(void* user, const heddle_rail_info* rail) { CHECK(user && !rail); }
static void never_report(void* user, const heddle_report* report) { CHECK(user && !report); }
static void never_run(void* user, heddle_code code) { CHECK(user && code < 0); }

TEST(destroying_null_does_nothing) {
  GIVES_ZERO("memory", heddle_memory_data(NULL));
  heddle_settings_destroy(NULL);
  heddle_context_destroy(NULL);
  heddle_memory_destroy(NULL);
  heddle_worker_destroy(NULL);
  heddle_mailbox_destroy(NULL);
  heddle_listener_destroy(NULL);
  heddle_endpoint_release(NULL);
  heddle_message_release(NULL);
  heddle_region_destroy(NULL);
  heddle_op_release(NULL);
  heddle_peer_destroy(NULL);
  heddle_service_destroy(NULL);
  heddle_call_release(NULL);
  heddle_client_destroy(NULL);
  heddle_reply_destroy(NULL);
  heddle_metrics_destroy(NULL);
  heddle_packet_queue_destroy(NULL);
  heddle_rule_destroy(NULL);
  heddle_packet_release(NULL, 1);
  CHECK_TEXT(heddle_last_error(), "heddle_memory_data: memory is NULL");
}

TEST(settings_refuse_null) {
  heddle_settings* settings;
  heddle_settings* copy;
  heddle_setting entry = {.size = sizeof entry};
  const char* value;
  uint64_t bytes;
  OK(heddle_settings_create(&settings));
  NEEDS("settings", heddle_settings_create(NULL));
  NEEDS("settings", heddle_settings_load(NULL, NULL));
  NEEDS("settings", heddle_settings_copy(NULL, &copy));
  NEEDS("copy", heddle_settings_copy(settings, NULL));
  NEEDS("settings", heddle_settings_set(NULL, "provider", "shm", NULL));
  NEEDS("key", heddle_settings_set(settings, NULL, "shm", NULL));
  NEEDS("value", heddle_settings_set(settings, "provider", NULL, NULL));
  NEEDS("settings", heddle_settings_get(NULL, "provider", &value));
  NEEDS("key", heddle_settings_get(settings, NULL, &value));
  NEEDS("value", heddle_settings_get(settings, "provider", NULL));
  NEEDS("settings", heddle_settings_entry(NULL, 0, &entry));
  NEEDS("entry", heddle_settings_entry(settings, 0, NULL));
  GIVES_ZERO("settings", heddle_settings_count(NULL));
  GIVES_ZERO("settings", heddle_settings_warning(NULL, 0));
  NEEDS("text", heddle_parse_size(NULL, &bytes));
  NEEDS("bytes", heddle_parse_size("1", NULL));
  heddle_settings_destroy(settings);
}

TEST(contexts_and_memory_refuse_null) {
  heddle_context* context = context_with(NULL, NULL);
  heddle_memory_counters counters = {.size = sizeof counters};
  heddle_memory* memory;
  char byte = 0;
  NEEDS("context", heddle_context_create(NULL, NULL));
  GIVES_ZERO("context", heddle_context_settings(NULL));
  NEEDS("context", heddle_context_devices(NULL, never_visit, NULL));
  NEEDS("visit", heddle_context_devices(context, NULL, NULL));
  NEEDS("context", heddle_context_examine(NULL, "shm", "shm", never_report, NULL));
  NEEDS("provider", heddle_context_examine(context, NULL, "shm", never_report, NULL));
  NEEDS("device", heddle_context_examine(context, "shm", NULL, never_report, NULL));
  NEEDS("report", heddle_context_examine(context, "shm", "shm", NULL, NULL));
  NEEDS("context", heddle_context_examine_host(NULL, never_report, NULL));
  NEEDS("report", heddle_context_examine_host(context, NULL, NULL));
  NEEDS("context", heddle_context_memory_counters(NULL, &counters));
  NEEDS("counters", heddle_context_memory_counters(context, NULL));
  NEEDS("context", heddle_memory_allocate(NULL, 1, NULL, &memory));
  NEEDS("memory", heddle_memory_allocate(context, 1, NULL, NULL));
  NEEDS("context", heddle_memory_register(NULL, &byte, 1, NULL, &memory));
  NEEDS("data", heddle_memory_register(context, NULL, 1, NULL, &memory));
  NEEDS("context", heddle_memory_register_read_only(NULL, &byte, 1, NULL, &memory));
  NEEDS("data", heddle_memory_register_read_only(context, NULL, 1, NULL, &memory));
  NEEDS("context", heddle_memory_invalidate(NULL, &byte, 1));
  NEEDS("data", heddle_memory_invalidate(context, NULL, 1));
  NEEDS("context", heddle_memory_register_dmabuf(NULL, -1, 0, &byte, 1, &memory));
  NEEDS("data", heddle_memory_register_dmabuf(context, -1, 0, NULL, 1, &memory));
  NEEDS("memory", heddle_memory_register_dmabuf(context, -1, 0, &byte, 1, NULL));
  NEEDS("context", heddle_memory_copy(NULL, &byte, "", 1));
  NEEDS("to", heddle_memory_copy(context, NULL, &byte, 1));
  NEEDS("from", heddle_memory_copy(context, &byte, NULL, 1));
  GIVES_ZERO("context", heddle_memory_is_device(NULL, &byte, 1));
  GIVES_ZERO("memory", heddle_memory_length(NULL));
  heddle_context_destroy(context);
}

TEST(workers_and_mailboxes_refuse_null) {
  Rig rig = rig_open();
  heddle_counters counters = {.size = sizeof counters};
  heddle_worker* worker;
  heddle_mailbox* mailbox;
  size_t count;
  int descriptor = 0;
  NEEDS("context", heddle_worker_create(NULL, NULL, &worker));
  NEEDS("worker", heddle_worker_create(rig.context, NULL, NULL));
  NEEDS("worker", heddle_worker_shutdown(NULL, NULL, NULL));
  NEEDS("worker", heddle_worker_timer(NULL, 0, NULL));
  GIVES_ZERO("worker", heddle_worker_progress(NULL));
  GIVES_ZERO("worker", heddle_worker_progress_some(NULL, 1));
  GIVES_ZERO("worker", heddle_worker_arm(NULL));
  NEEDS("worker", heddle_worker_wait(NULL));
  NEEDS("worker", heddle_worker_wait_for(NULL, 0));
  NEEDS("worker", heddle_worker_descriptor(NULL, &descriptor));
  CHECK(descriptor == -1);
  NEEDS("descriptor", heddle_worker_descriptor(rig.worker, NULL));
  NEEDS("worker", heddle_worker_counters(NULL, &counters));
  NEEDS("counters", heddle_worker_counters(rig.worker, NULL));
  NEEDS("worker", heddle_worker_peers(NULL, NULL, 0, &count));
  NEEDS("ids", heddle_worker_peers(rig.worker, NULL, 1, &count));
  NEEDS("count", heddle_worker_peers(rig.worker, NULL, 0, NULL));
  NEEDS("worker", heddle_worker_peer_counters(NULL, 1, &counters));
  NEEDS("worker", heddle_mailbox_create(NULL, &mailbox));
  NEEDS("mailbox", heddle_mailbox_create(rig.worker, NULL));
  OK(heddle_mailbox_create(rig.worker, &mailbox));
  NEEDS("mailbox", heddle_mailbox_post(NULL, never_run, NULL));
  NEEDS("job", heddle_mailbox_post(mailbox, NULL, NULL));
  heddle_mailbox_destroy(mailbox);
  rig_close(&rig);
}

TEST(listeners_and_endpoints_refuse_null) {
  Rig rig = rig_open();
  const char* address = heddle_listener_address(rig.listener);
  const heddle_connect_options no_greeting = {.size = sizeof no_greeting, .greeting_length = 1};
  heddle_endpoint_info info = {.size = sizeof info};
  heddle_counters counters = {.size = sizeof counters};
  heddle_listener* listener;
  heddle_endpoint* endpoint;
  heddle_op op;
  NEEDS("worker", heddle_listener_create(NULL, "127.0.0.1:0", NULL, &listener));
  NEEDS("address", heddle_listener_create(rig.worker, NULL, NULL, &listener));
  NEEDS("listener", heddle_listener_create(rig.worker, "127.0.0.1:0", NULL, NULL));
  GIVES_ZERO("listener", heddle_listener_address(NULL));
  GIVES_ZERO("listener", heddle_listener_port(NULL));
  NEEDS("listener", heddle_listener_accept(NULL, NULL, &op));
  NEEDS("op", heddle_listener_accept(rig.listener, NULL, NULL));
  NEEDS("worker", heddle_worker_accept(NULL, NULL, &op));
  NEEDS("worker", heddle_worker_connect(NULL, address, NULL, &op));
  NEEDS("address", heddle_worker_connect(rig.worker, NULL, NULL, &op));
  NEEDS("options->greeting", heddle_worker_connect(rig.worker, address, &no_greeting, &op));
  NEEDS("op", heddle_worker_connect(rig.worker, address, NULL, NULL));
  NEEDS("worker", heddle_worker_endpoint(NULL, 1, &endpoint));
  NEEDS("endpoint", heddle_worker_endpoint(rig.worker, 1, NULL));
  GIVES_ZERO("endpoint", heddle_endpoint_retain(NULL));
  GIVES_ZERO("endpoint", heddle_endpoint_get_id(NULL));
  GIVES_ZERO("endpoint", heddle_endpoint_get_user(NULL));
  NEEDS("endpoint", heddle_endpoint_set_user(NULL, NULL));
  NEEDS("endpoint", heddle_endpoint_get_info(NULL, &info));
  NEEDS("info", heddle_endpoint_get_info(rig.near, NULL));
  NEEDS("endpoint", heddle_endpoint_rails(NULL, never_visit_rail, NULL));
  NEEDS("visit", heddle_endpoint_rails(rig.near, NULL, NULL));
  NEEDS("endpoint", heddle_endpoint_counters(NULL, &counters));
  NEEDS("endpoint", heddle_endpoint_flush(NULL, NULL, &op));
  NEEDS("endpoint", heddle_endpoint_writable(NULL, NULL, &op));
  NEEDS("endpoint", heddle_endpoint_close(NULL, NULL, &op));
  NEEDS("endpoint", heddle_endpoint_closed(NULL, NULL, &op));
  NEEDS("endpoint", heddle_endpoint_abort(NULL));
  rig_close(&rig);
}

TEST(messages_refuse_null_and_leave_the_operation_empty) {
  Rig rig = rig_open();
  const struct iovec hole = {NULL, 1};
  heddle_op op = {{1, 2, 3}};
  NEEDS("endpoint", heddle_send(NULL, 1, NULL, 0, NULL, &op));
  CHECK(op.opaque[0] == 0 && op.opaque[1] == 0 && op.opaque[2] == 0);
  NEEDS("data", heddle_send(rig.near, 1, NULL, 1, NULL, &op));
  NEEDS("endpoint", heddle_sendv(NULL, 1, NULL, 0, NULL, &op));
  NEEDS("list", heddle_sendv(rig.near, 1, NULL, 1, NULL, &op));
  NEEDS("an iov_base of the list", heddle_sendv(rig.near, 1, &hole, 1, NULL, &op));
  NEEDS("endpoint", heddle_recv(NULL, 1, 0, NULL, 0, NULL, &op));
  NEEDS("buffer", heddle_recv(rig.far, 1, 0, NULL, 1, NULL, &op));
  NEEDS("op", heddle_recv(rig.far, 1, 0, NULL, 0, NULL, NULL));
  NEEDS("endpoint", heddle_recvv(NULL, 1, 0, NULL, 0, NULL, &op));
  NEEDS("an iov_base of the list", heddle_recvv(rig.far, 1, 0, &hole, 1, NULL, &op));
  NEEDS("endpoint", heddle_probe(NULL, 1, 0, NULL, &op));
  NEEDS("worker", heddle_worker_recv(NULL, 1, 0, NULL, 0, NULL, &op));
  NEEDS("buffer", heddle_worker_recv(rig.worker, 1, 0, NULL, 1, NULL, &op));
  NEEDS("worker", heddle_worker_recvv(NULL, 1, 0, NULL, 0, NULL, &op));
  NEEDS("worker", heddle_worker_probe(NULL, 1, 0, NULL, &op));
  NEEDS("endpoint", heddle_claim(NULL, 1, 0, NULL, &op));
  NEEDS("op", heddle_claim(rig.far, 1, 0, NULL, NULL));
  NEEDS("worker", heddle_worker_claim(NULL, 1, 0, NULL, &op));

  heddle_endpoint* sender;
  NEEDS("endpoint", heddle_send_active(NULL, 1, NULL, 0, NULL, 0, NULL, &op));
  NEEDS("header", heddle_send_active(rig.near, 1, NULL, 1, NULL, 0, NULL, &op));
  NEEDS("payload", heddle_send_active(rig.near, 1, NULL, 0, NULL, 1, NULL, &op));
  NEEDS("endpoint", heddle_send_activev(NULL, 1, NULL, 0, NULL, 0, NULL, &op));
  NEEDS("header", heddle_send_activev(rig.near, 1, NULL, 1, NULL, 0, NULL, &op));
  NEEDS("worker", heddle_worker_set_handler(NULL, 1, NULL, NULL));
  NEEDS("worker", heddle_worker_set_default_handler(NULL, NULL, NULL));
  GIVES_ZERO("message", heddle_message_handler(NULL));
  GIVES_ZERO("message", heddle_message_tag(NULL));
  GIVES_ZERO("message", heddle_message_header(NULL));
  GIVES_ZERO("message", heddle_message_header_length(NULL));
  GIVES_ZERO("message", heddle_message_payload(NULL));
  GIVES_ZERO("message", heddle_message_length(NULL));
  GIVES_ZERO("message", heddle_message_sender_id(NULL));
  NEEDS("message", heddle_message_sender(NULL, &sender));
  NEEDS("message", heddle_message_recv(NULL, NULL, 0, NULL, &op));
  NEEDS("message", heddle_message_recvv(NULL, NULL, 0, NULL, &op));
  NEEDS("message", heddle_message_refuse(NULL));
  CHECK_EQUAL(counters_of(rig.near).messages_sent, 0);
  rig_close(&rig);
}

TEST(regions_keys_and_transfers_refuse_null) {
  Rig rig = rig_open();
  char bytes[HEDDLE_KEY_BYTES] = {0};
  heddle_key key = {{0}};
  heddle_region* region;
  NEEDS("worker", heddle_region_create(NULL, bytes, 1, HEDDLE_RIGHTS_READ, NULL, &region));
  NEEDS("data", heddle_region_create(rig.worker, NULL, 1, HEDDLE_RIGHTS_READ, NULL, &region));
  NEEDS("worker", heddle_region_create_read_only(NULL, bytes, 1, &region));
  NEEDS("region", heddle_region_create_read_only(rig.worker, bytes, 1, NULL));
  OK(heddle_region_create_read_only(rig.worker, bytes, 1, &region));
  NEEDS("region", heddle_region_key(NULL, rig.far, &key));
  NEEDS("peer", heddle_region_key(region, NULL, &key));
  NEEDS("key", heddle_region_key(region, rig.far, NULL));
  NEEDS("region", heddle_region_key_range(NULL, rig.far, 0, 0, &key));
  NEEDS("region", heddle_region_close(NULL, NULL));
  NEEDS("region", heddle_region_revoke(NULL, NULL, NULL));
  GIVES_ZERO("region", heddle_region_data(NULL));
  GIVES_ZERO("region", heddle_region_length(NULL));
  heddle_region_destroy(region);

  NEEDS("key", heddle_key_serialize(NULL, bytes, sizeof bytes));
  NEEDS("buffer", heddle_key_serialize(&key, NULL, sizeof bytes));
  NEEDS("data", heddle_key_parse(NULL, sizeof bytes, &key));
  NEEDS("key", heddle_key_parse(bytes, sizeof bytes, NULL));
  NEEDS("key", heddle_key_slice(NULL, 0, 0, &key));
  NEEDS("part", heddle_key_slice(&key, 0, 0, NULL));
  GIVES_ZERO("key", heddle_key_length(NULL));
  GIVES_ZERO("key", heddle_key_rights(NULL));
  GIVES_ZERO("key", heddle_key_has_device_atomics(NULL));

  const heddle_put_item keyless = {bytes, 1, NULL, 0};
  const heddle_get_item dataless = {NULL, 1, &key, 0};
  NEEDS("endpoint", heddle_put(NULL, bytes, 1, &key, 0, NULL, NULL));
  NEEDS("data", heddle_put(rig.near, NULL, 1, &key, 0, NULL, NULL));
  NEEDS("key", heddle_put(rig.near, bytes, 1, NULL, 0, NULL, NULL));
  NEEDS("endpoint", heddle_putv(NULL, NULL, 0, &key, 0, NULL, NULL));
  NEEDS("key", heddle_putv(rig.near, NULL, 0, NULL, 0, NULL, NULL));
  NEEDS("endpoint", heddle_get(NULL, bytes, 1, &key, 0, NULL, NULL));
  NEEDS("buffer", heddle_get(rig.near, NULL, 1, &key, 0, NULL, NULL));
  NEEDS("key", heddle_get(rig.near, bytes, 1, NULL, 0, NULL, NULL));
  NEEDS("endpoint", heddle_getv(NULL, NULL, 0, &key, 0, NULL, NULL));
  NEEDS("key", heddle_getv(rig.near, NULL, 0, NULL, 0, NULL, NULL));
  NEEDS("endpoint", heddle_put_batch(NULL, NULL, 0, NULL, NULL));
  NEEDS("items", heddle_put_batch(rig.near, NULL, 1, NULL, NULL));
  NEEDS("an item's key", heddle_put_batch(rig.near, &keyless, 1, NULL, NULL));
  NEEDS("endpoint", heddle_get_batch(NULL, NULL, 0, NULL, NULL));
  NEEDS("an item's data", heddle_get_batch(rig.near, &dataless, 1, NULL, NULL));
  NEEDS("endpoint", heddle_fetch_add(NULL, &key, 0, 1, NULL, NULL));
  NEEDS("key", heddle_fetch_add(rig.near, NULL, 0, 1, NULL, NULL));
  NEEDS("endpoint", heddle_swap(NULL, &key, 0, 1, NULL, NULL));
  NEEDS("key", heddle_swap(rig.near, NULL, 0, 1, NULL, NULL));
  NEEDS("endpoint", heddle_compare_swap(NULL, &key, 0, 1, 2, NULL, NULL));
  NEEDS("key", heddle_compare_swap(rig.near, NULL, 0, 1, 2, NULL, NULL));
  rig_close(&rig);
}

TEST(operations_refuse_null_and_an_empty_handle) {
  Rig rig = rig_open();
  heddle_outcome outcome;
  heddle_canceller canceller;
  heddle_op op;
  NEEDS("op", heddle_op_status(NULL));
  GIVES_ZERO("op", heddle_op_withdraw(NULL));
  NEEDS("op", heddle_op_canceller(NULL, &canceller));
  GIVES_ZERO("canceller", heddle_canceller_is_pending(NULL));
  NEEDS("canceller", heddle_canceller_cancel(NULL));
  NEEDS("canceller", heddle_canceller_reclaim(NULL));
  NEEDS("op", heddle_op_outcome(NULL, &outcome));
  NEEDS("op", heddle_op_wait(NULL));
  NEEDS("op", heddle_op_wait_for(NULL, 0));
  NEEDS("op", heddle_op_cancel(NULL));
  NEEDS("op", heddle_op_finish(NULL, &outcome));
  NEEDS("op", heddle_op_then(NULL, note_call, NULL));
  NEEDS("op", heddle_op_detach(NULL));
  OK(heddle_endpoint_flush(rig.near, NULL, &op));
  NEEDS("canceller", heddle_op_canceller(&op, NULL));
  NEEDS("outcome", heddle_op_outcome(&op, NULL));
  NEEDS("callback", heddle_op_then(&op, NULL, NULL));
  DONE(&op);

  FAILS(heddle_op_status(&op), INVALID_ARGUMENT, "the operation is empty");
  FAILS(heddle_op_outcome(&op, &outcome), INVALID_ARGUMENT, "the operation is empty");
  FAILS(heddle_op_wait(&op), INVALID_ARGUMENT, "the operation is empty");
  FAILS(heddle_op_wait_for(&op, 0), INVALID_ARGUMENT, "the operation is empty");
  FAILS(heddle_op_cancel(&op), INVALID_ARGUMENT, "the operation is empty");
  FAILS(heddle_op_canceller(&op, &canceller), INVALID_ARGUMENT, "the operation is empty");
  FAILS(heddle_op_then(&op, note_call, NULL), INVALID_ARGUMENT, "the operation is empty");
  FAILS(heddle_op_detach(&op), INVALID_ARGUMENT, "the operation is empty");
  outcome.endpoint = rig.near;
  FAILS(heddle_op_finish(&op, &outcome), INVALID_ARGUMENT, "the operation is empty");
  CHECK(outcome.code == HEDDLE_CODE_INVALID_ARGUMENT && outcome.endpoint == NULL);
  heddle_op_release(&op);
  rig_close(&rig);
}

TEST(peers_refuse_null) {
  Rig rig = rig_open();
  const heddle_peer_options no_greeting = {.size = sizeof no_greeting, .greeting_length = 1};
  const char* address = heddle_listener_address(rig.listener);
  heddle_endpoint* endpoint;
  heddle_peer* peer;
  heddle_op op;
  NEEDS("worker", heddle_peer_create(NULL, address, NULL, &peer));
  NEEDS("address", heddle_peer_create(rig.worker, NULL, NULL, &peer));
  NEEDS("options->greeting", heddle_peer_create(rig.worker, address, &no_greeting, &peer));
  NEEDS("peer", heddle_peer_create(rig.worker, address, NULL, NULL));
  OK(heddle_peer_create(rig.worker, address, NULL, &peer));
  NEEDS("peer", heddle_peer_connect(NULL, NULL, &op));
  NEEDS("op", heddle_peer_connect(peer, NULL, NULL));
  NEEDS("peer", heddle_peer_endpoint(NULL, &endpoint));
  NEEDS("endpoint", heddle_peer_endpoint(peer, NULL));
  NEEDS("peer", heddle_peer_last_failure(NULL));
  GIVES_ZERO("peer", heddle_peer_address(NULL));
  NEEDS("peer", heddle_peer_send(NULL, 1, NULL, 0, NULL, &op));
  NEEDS("data", heddle_peer_send(peer, 1, NULL, 1, NULL, &op));
  NEEDS("peer", heddle_peer_send_active(NULL, 1, NULL, 0, NULL, 0, NULL, &op));
  NEEDS("header", heddle_peer_send_active(peer, 1, NULL, 1, NULL, 0, NULL, &op));
  NEEDS("payload", heddle_peer_send_active(peer, 1, NULL, 0, NULL, 1, NULL, &op));
  NEEDS("peer", heddle_peer_recv(NULL, 1, 0, NULL, 0, NULL, &op));
  NEEDS("buffer", heddle_peer_recv(peer, 1, 0, NULL, 1, NULL, &op));
  NEEDS("peer", heddle_peer_flush(NULL, NULL, &op));
  NEEDS("peer", heddle_peer_close(NULL, NULL, &op));
  heddle_peer_destroy(peer);
  rig_close(&rig);
}

static void misuse_call(void* user, heddle_call* call) {
  heddle_op op;
  NEEDS("endpoint", heddle_call_client(call, NULL));
  NEEDS("data", heddle_call_reply(call, NULL, 1));
  NEEDS("data", heddle_call_reply_in_place(call, NULL, 1, free, user));
  NEEDS("done", heddle_call_reply_in_place(call, NULL, 0, NULL, NULL));
  NEEDS("why", heddle_call_fail(call, NULL));
  NEEDS("buffer", heddle_call_read(call, 0, NULL, 1, 0, &op));
  NEEDS("data", heddle_call_write(call, 0, NULL, 1, 0, &op));
  NEEDS("op", heddle_call_cancelled(call, NULL));
  OK(heddle_call_reply(call, NULL, 0));
  heddle_call_release(call);
}

TEST(services_and_their_calls_refuse_null) {
  Rig rig = rig_open();
  heddle_service* service;
  heddle_client* client;
  heddle_metrics* metrics;
  heddle_endpoint* endpoint;
  heddle_method method;
  heddle_op op;
  NEEDS("worker", heddle_service_create(NULL, NULL, &service));
  NEEDS("service", heddle_service_create(rig.worker, NULL, NULL));
  OK(heddle_service_create(rig.worker, NULL, &service));
  NEEDS("service", heddle_service_handle(NULL, "a", misuse_call, NULL));
  NEEDS("method", heddle_service_handle(service, NULL, misuse_call, NULL));
  NEEDS("handler", heddle_service_handle(service, "a", NULL, NULL));
  NEEDS("service", heddle_service_listen(NULL, "127.0.0.1:0", NULL, NULL));
  NEEDS("address", heddle_service_listen(service, NULL, NULL, NULL));
  NEEDS("service", heddle_service_serve_assigned(NULL));
  NEEDS("service", heddle_service_serve(NULL, rig.far));
  NEEDS("client", heddle_service_serve(service, NULL));
  NEEDS("service", heddle_service_drain(NULL, NULL, &op));
  NEEDS("service", heddle_service_metrics(NULL, &metrics));
  NEEDS("metrics", heddle_service_metrics(service, NULL));

  GIVES_ZERO("call", heddle_call_retain(NULL));
  GIVES_ZERO("call", heddle_call_request(NULL));
  GIVES_ZERO("call", heddle_call_request_length(NULL));
  NEEDS("call", heddle_call_client(NULL, &endpoint));
  NEEDS("call", heddle_call_reply(NULL, NULL, 0));
  NEEDS("call", heddle_call_reply_in_place(NULL, NULL, 0, free, NULL));
  NEEDS("call", heddle_call_fail(NULL, ""));
  GIVES_ZERO("call", heddle_call_lent_count(NULL));
  GIVES_ZERO("call", heddle_call_lent_length(NULL, 0));
  NEEDS("call", heddle_call_read(NULL, 0, NULL, 0, 0, &op));
  NEEDS("call", heddle_call_write(NULL, 0, NULL, 0, 0, &op));
  GIVES_ZERO("call", heddle_call_deadline_ns(NULL));
  GIVES_ZERO("call", heddle_call_time_left_ns(NULL));
  NEEDS("call", heddle_call_status(NULL));
  NEEDS("call", heddle_call_cancelled(NULL, &op));

  OK(heddle_service_handle(service, "a", misuse_call, NULL));
  OK(heddle_service_serve(service, rig.far));
  OK(heddle_client_create_on(rig.worker, rig.near, NULL, &client));
  OK(heddle_method_named("a", &method));
  OK(heddle_client_call(client, &method, NULL, 0, NULL, 0, NULL, &op));
  DONE(&op);
  heddle_client_destroy(client);
  heddle_service_destroy(service);
  rig_close(&rig);
}

TEST(clients_and_metrics_refuse_null_and_bad_options) {
  Rig rig = rig_open();
  heddle_call_counters counters = {.size = sizeof counters};
  heddle_call_options options = {.size = sizeof options, .lent_count = 1};
  heddle_lent lent = {NULL, 1, HEDDLE_RIGHTS_READ};
  heddle_client* client;
  heddle_metrics* metrics = NULL;
  heddle_endpoint* endpoint;
  heddle_method method;
  heddle_op op;
  char* text;
  NEEDS("worker", heddle_client_create(NULL, "", NULL, NULL, &client));
  NEEDS("address", heddle_client_create(rig.worker, NULL, NULL, NULL, &client));
  NEEDS("client", heddle_client_create(rig.worker, "", NULL, NULL, NULL));
  NEEDS("worker", heddle_client_create_on(NULL, rig.near, NULL, &client));
  NEEDS("server", heddle_client_create_on(rig.worker, NULL, NULL, &client));
  OK(heddle_client_create_on(rig.worker, rig.near, NULL, &client));
  NEEDS("client", heddle_client_connect(NULL, NULL, &op));
  NEEDS("client", heddle_client_endpoint(NULL, &endpoint));
  NEEDS("name", heddle_method_named(NULL, &method));
  NEEDS("method", heddle_method_named("a", NULL));
  NEEDS("client", heddle_client_call(NULL, &method, NULL, 0, NULL, 0, NULL, &op));
  NEEDS("method", heddle_client_call(client, NULL, NULL, 0, NULL, 0, NULL, &op));
  NEEDS("request", heddle_client_call(client, &method, NULL, 1, NULL, 0, NULL, &op));
  NEEDS("reply", heddle_client_call(client, &method, NULL, 0, NULL, 1, NULL, &op));
  NEEDS("op", heddle_client_call(client, &method, NULL, 0, NULL, 0, NULL, NULL));
  NEEDS("options->lent", heddle_client_call(client, &method, NULL, 0, NULL, 0, &options, &op));
  options.lent = &lent;
  NEEDS("a lent buffer's data", heddle_client_call(client, &method, NULL, 0, NULL, 0, &options, &op));
  lent.rights = 0;
  FAILS(heddle_client_call(client, &method, NULL, 0, NULL, 0, &options, &op), INVALID_ARGUMENT, "rights are 0");
  options.lent_count = HEDDLE_MAX_LENT + 1;
  FAILS(heddle_client_call(client, &method, NULL, 0, NULL, 0, &options, &op), INVALID_ARGUMENT, "the limit is 64");
  options.flags = HEDDLE_CALL_ALLOCATE_REPLY;
  FAILS(heddle_client_call(client, &method, NULL, 0, &lent, 1, &options, &op), INVALID_ARGUMENT, "takes no buffer");
  GIVES_ZERO("reply", heddle_reply_data(NULL));
  GIVES_ZERO("reply", heddle_reply_length(NULL));
  NEEDS("client", heddle_client_metrics(NULL, &metrics));
  NEEDS("metrics", heddle_metrics_counters(NULL, &counters));
  NEEDS("sources", heddle_prometheus_text(NULL, 1, &text));
  NEEDS("one of the sources", heddle_prometheus_text(&metrics, 1, &text));
  NEEDS("text", heddle_prometheus_text(NULL, 0, NULL));
  heddle_client_destroy(client);
  rig_close(&rig);
}

TEST(packet_queues_refuse_null) {
  heddle_packet_queue* queue;
  heddle_packet_info info = {.size = sizeof info};
  heddle_packet_counters counters = {.size = sizeof counters};
  heddle_rule_spec spec = {.size = sizeof spec};
  heddle_rule* rule;
  heddle_packet packet;
  size_t taken = 1;
  int descriptor = 0;
  NEEDS("context", heddle_packet_queue_create(NULL, NULL, &queue));
  NEEDS("queue", heddle_packet_queue_create(NULL, NULL, NULL));
  NEEDS("queue", heddle_packet_queue_info(NULL, &info));
  NEEDS("text", heddle_rule_parse(NULL, &spec));
  NEEDS("spec", heddle_rule_parse("udp", NULL));
  NEEDS("queue", heddle_rule_create(NULL, &spec, &rule));
  NEEDS("rule", heddle_rule_create(NULL, &spec, NULL));
  GIVES_ZERO("queue", heddle_packet_receive(NULL, &packet, 1));
  GIVES_ZERO("queue", heddle_packet_allocate(NULL, &packet, 1));
  NEEDS("queue", heddle_packet_send(NULL, &packet, 1, &taken));
  NEEDS("queue", heddle_packet_queue_wait_for(NULL, 0));
  NEEDS("queue", heddle_packet_queue_flush(NULL, 0));
  NEEDS("queue", heddle_packet_queue_descriptor(NULL, &descriptor));
  NEEDS("descriptor", heddle_packet_queue_descriptor(NULL, NULL));
  GIVES_ZERO("queue", heddle_packet_queue_arm(NULL));
  NEEDS("queue", heddle_packet_queue_status(NULL));
  NEEDS("queue", heddle_packet_queue_counters(NULL, &counters));
  CHECK(taken == 0 && descriptor == -1);
}
