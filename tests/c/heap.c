/* The hot path allocates nothing, and running out of memory is a status. */
#include <stdlib.h>

#include "operator_new.h"
#include "rig.h"

static void look_up_sender(void* user, heddle_message* message) {
  heddle_endpoint* sender;
  OK(heddle_message_sender(message, &sender));
  heddle_endpoint_release(sender);
  heddle_message_release(message);
  ++*(int*)user;
}

static void tally_job(void* user, heddle_code code) { *(int*)user += code == HEDDLE_CODE_OK; }

static void use_hot_path(const Rig* rig, const heddle_mailbox* mailbox, const heddle_key* key, char* bytes,
                         int* events) {
  const heddle_send_options timed = {.size = sizeof timed, .timeout_ns = PATIENCE};
  const heddle_put_item puts[] = {{bytes, 8, key, 0}, {bytes, 8, key, 8}};
  struct iovec list[64];
  for (size_t index = 0; index < COUNT(list); ++index) list[index] = (struct iovec){bytes + 2 * index, 1};
  Calls received = {0};
  heddle_op op;
  *events = 0;
  OK(heddle_recv(rig->far, 1, HEDDLE_MASK_EXACT, bytes + 512, 64, NULL, &op));
  OK(heddle_op_then(&op, note_call, &received));
  OK(heddle_send(rig->near, 1, bytes, 8, NULL, NULL));
  OK(heddle_sendv(rig->near, 2, list, COUNT(list), &timed, NULL));
  OK(heddle_send_active(rig->near, 1, bytes, 8, bytes, 100, NULL, NULL));
  OK(heddle_mailbox_post(mailbox, tally_job, events));
  OK(heddle_worker_recv(rig->worker, 2, HEDDLE_MASK_EXACT, bytes + 1024, 64, NULL, &op));
  DONE(&op);
  OK(heddle_put(rig->near, bytes, 8, key, 16, NULL, NULL));
  OK(heddle_put_batch(rig->near, puts, 2, NULL, NULL));
  OK(heddle_get(rig->near, bytes + 2048, 8, key, 24, NULL, &op));
  DONE(&op);
  OK(heddle_fetch_add(rig->near, key, 32, 1, NULL, &op));
  DONE(&op);
  OK(heddle_endpoint_flush(rig->near, NULL, &op));
  DONE(&op);
  TURN_UNTIL(rig->worker, *events == 2 && received.count == 1);
}

TEST(messages_transfers_callbacks_and_jobs_allocate_nothing_once_warm) {
  Rig rig = rig_open();
  uint64_t target[8] = {0};
  int events;
  heddle_mailbox* mailbox;
  heddle_memory* memory;
  heddle_region* region;
  heddle_key key;
  OK(heddle_mailbox_create(rig.worker, &mailbox));
  OK(heddle_memory_allocate(rig.context, 4096, NULL, &memory));
  OK(heddle_region_create(rig.worker, target, sizeof target, HEDDLE_RIGHTS_READ_WRITE, NULL, &region));
  OK(heddle_region_key(region, rig.far, &key));
  OK(heddle_worker_set_handler(rig.worker, 1, look_up_sender, &events));

  /* How soon a provider's pools stop growing depends on timing. */
  for (int round = 0, clean_in_a_row = 0; clean_in_a_row < 50; ++round) {
    CHECK(round < 1000);
    const size_t before = allocations();
    use_hot_path(&rig, mailbox, &key, heddle_memory_data(memory), &events);
    clean_in_a_row = allocations() == before ? clean_in_a_row + 1 : 0;
    CHECK(round != 0 || clean_in_a_row == 0);
  }
  heddle_region_destroy(region);
  heddle_memory_destroy(memory);
  heddle_mailbox_destroy(mailbox);
  rig_close(&rig);
}

static void reply_with_request(void* user, heddle_call* call) {
  (void)user;
  heddle_call_reply(call, heddle_call_request(call), heddle_call_request_length(call));
  heddle_call_release(call);
}

TEST(short_calls_and_a_connected_peer_allocate_nothing_once_warm) {
  Rig rig = rig_open();
  const heddle_call_options timed = {.size = sizeof timed, .timeout_ns = PATIENCE};
  char bytes[64] = {0};
  heddle_service* service;
  heddle_client* client;
  heddle_peer* peer;
  heddle_method method;
  heddle_op op;
  OK(heddle_service_create(rig.worker, NULL, &service));
  OK(heddle_service_handle(service, "echo", reply_with_request, NULL));
  OK(heddle_service_serve(service, rig.far));
  OK(heddle_client_create_on(rig.worker, rig.near, NULL, &client));
  OK(heddle_method_named("echo", &method));
  OK(heddle_peer_create(rig.worker, heddle_listener_address(rig.listener), NULL, &peer));
  OK(heddle_peer_send(peer, 2, NULL, 0, NULL, NULL));
  OK(heddle_listener_accept(rig.listener, NULL, &op));
  heddle_endpoint* far = DONE(&op).endpoint;

  for (int round = 0, clean_in_a_row = 0; clean_in_a_row < 50; ++round) {
    CHECK(round < 1000);
    const size_t before = allocations();
    OK(heddle_client_call(client, &method, bytes, 32, bytes + 32, 32, &timed, &op));
    DONE(&op);
    OK(heddle_peer_send(peer, 1, bytes, 8, NULL, NULL));
    OK(heddle_recv(far, 1, HEDDLE_MASK_EXACT, bytes + 8, 8, NULL, &op));
    DONE(&op);
    OK(heddle_send(far, 1, bytes, 8, NULL, NULL));
    OK(heddle_peer_recv(peer, 1, HEDDLE_MASK_EXACT, bytes + 8, 8, NULL, &op));
    DONE(&op);
    clean_in_a_row = allocations() == before ? clean_in_a_row + 1 : 0;
  }
  heddle_endpoint_release(far);
  heddle_peer_destroy(peer);
  heddle_client_destroy(client);
  heddle_service_destroy(service);
  rig_close(&rig);
}

/* Each of these makes something, and destroys it again. */

static heddle_code try_settings(const Rig* rig) {
  heddle_settings* settings;
  heddle_code code = heddle_settings_copy(heddle_context_settings(rig->context), &settings);
  if (code == HEDDLE_CODE_OK) code = heddle_settings_set(settings, "wait.spin", "1ms", "somewhere with a long name");
  heddle_settings_destroy(settings);
  return code;
}

static heddle_code try_worker(const Rig* rig) {
  heddle_worker* worker;
  heddle_mailbox* mailbox = NULL;
  heddle_code code = heddle_worker_create(rig->context, NULL, &worker);
  if (code == HEDDLE_CODE_OK) code = heddle_mailbox_create(worker, &mailbox);
  if (code == HEDDLE_CODE_OK) code = heddle_worker_set_handler(worker, 1, look_up_sender, NULL);
  heddle_mailbox_destroy(mailbox);
  heddle_worker_destroy(worker);
  return code;
}

static heddle_code try_listener(const Rig* rig) {
  heddle_listener* listener;
  const heddle_code code = heddle_listener_create(rig->worker, "127.0.0.1:0", NULL, &listener);
  heddle_listener_destroy(listener);
  return code;
}

static heddle_code try_memory(const Rig* rig) {
  heddle_memory* memory;
  const heddle_code code = heddle_memory_allocate(rig->context, 100, NULL, &memory);
  heddle_memory_destroy(memory);
  return code;
}

static heddle_code try_region(const Rig* rig) {
  static uint64_t word;
  heddle_region* region;
  heddle_key key;
  heddle_code code = heddle_region_create(rig->worker, &word, sizeof word, HEDDLE_RIGHTS_READ, NULL, &region);
  if (code == HEDDLE_CODE_OK) code = heddle_region_key(region, rig->far, &key);
  ration_allocations(0, 0); /* the key's holder is told, and a provider that cannot send drops its connection */
  heddle_region_destroy(region);
  return code;
}

static heddle_code try_long_list(const Rig* rig) {
  static char bytes[200];
  struct iovec list[100];
  for (size_t index = 0; index < COUNT(list); ++index) list[index] = (struct iovec){bytes + 2 * index, 1};
  heddle_op op;
  const heddle_code code = heddle_recvv(rig->far, 1, HEDDLE_MASK_EXACT, list, COUNT(list), NULL, &op);
  heddle_op_release(&op);
  return code;
}

static heddle_code try_context(const Rig* rig) {
  const heddle_context_options options = {.size = sizeof options, .settings = heddle_context_settings(rig->context)};
  heddle_context* context;
  const heddle_code code = heddle_context_create(&options, &context);
  heddle_context_destroy(context);
  return code;
}

static heddle_code try_peer(const Rig* rig) {
  heddle_peer* peer;
  heddle_op op = {{0}};
  heddle_code code = heddle_peer_create(rig->worker, "an address that has no port", NULL, &peer);
  if (code == HEDDLE_CODE_OK) code = heddle_peer_recv(peer, 1, HEDDLE_MASK_EXACT, NULL, 0, NULL, &op);
  heddle_op_release(&op);
  heddle_peer_destroy(peer);
  return code;
}

static heddle_code try_service_and_client(const Rig* rig) {
  heddle_service* service;
  heddle_client* client = NULL;
  heddle_metrics* metrics = NULL;
  char* text = NULL;
  heddle_code code = heddle_service_create(rig->worker, NULL, &service);
  if (code == HEDDLE_CODE_OK) code = heddle_service_handle(service, "echo", reply_with_request, NULL);
  if (code == HEDDLE_CODE_OK) code = heddle_service_listen(service, "127.0.0.1:0", NULL, NULL);
  if (code == HEDDLE_CODE_OK) code = heddle_service_metrics(service, &metrics);
  if (code == HEDDLE_CODE_OK) code = heddle_prometheus_text(&metrics, 1, &text);
  if (code == HEDDLE_CODE_OK) code = heddle_client_create(rig->worker, "127.0.0.1:0", NULL, NULL, &client);
  free(text);
  heddle_metrics_destroy(metrics);
  heddle_client_destroy(client);
  heddle_service_destroy(service);
  return code;
}

/* Has memory run out at each of its allocations in turn, and stay out. */
static void starve(heddle_code (*attempt)(const Rig*)) {
  Rig rig = rig_with("worker.mailbox", "4");
  size_t allowed = 0;
  for (;; ++allowed) {
    CHECK(allowed < 10000);
    ration_allocations(allowed, SIZE_MAX);
    const heddle_code code = attempt(&rig);
    ration_allocations(0, 0);
    if (code == HEDDLE_CODE_OK) break;
    CHECK_TEXT(heddle_code_name(code), "out_of_resources");
    CHECK_CONTAINS(heddle_last_error(), "memory");
  }
  CHECK(allowed > 0);
  heddle_op op;
  OK(heddle_endpoint_close(rig.near, NULL, &op));
  DONE(&op);
  rig_close(&rig);
}

TEST(no_memory_for_settings_is_a_status) { starve(try_settings); }
TEST(no_memory_for_a_context_is_a_status) { starve(try_context); }
TEST(no_memory_for_a_worker_is_a_status) { starve(try_worker); }
TEST(no_memory_for_a_listener_is_a_status) { starve(try_listener); }
TEST(no_memory_for_a_pool_is_a_status) { starve(try_memory); }
TEST(no_memory_for_a_region_or_key_is_a_status) { starve(try_region); }
TEST(no_memory_for_a_long_list_is_a_status) { starve(try_long_list); }
TEST(no_memory_for_a_peer_is_a_status) { starve(try_peer); }
TEST(no_memory_for_a_service_a_client_or_metrics_is_a_status) { starve(try_service_and_client); }

static void starve_handshakes(const char* secret) {
  if (provider_is("verbs")) return; /* the software NIC would go short too */
  Rig rig = secret ? rig_with("security.secret", secret) : rig_with("log.level", "off");
  bool has_run_out = true;
  for (size_t allowed = 0; has_run_out; ++allowed) {
    CHECK(allowed < 10000);
    heddle_op op;
    heddle_outcome dialled = {0};
    const size_t before = allocations();
    ration_allocations(allowed, 1);
    heddle_code code = heddle_worker_connect(rig.worker, heddle_listener_address(rig.listener), NULL, &op);
    if (code == HEDDLE_CODE_OK) code = heddle_op_finish(&op, &dialled);
    ration_allocations(0, 0);
    has_run_out = allocations() - before > allowed;
    if (!has_run_out || code == HEDDLE_CODE_TIMED_OUT) OK(code);
    CHECK((dialled.endpoint != NULL) == (code == HEDDLE_CODE_OK));
    heddle_endpoint_release(dialled.endpoint);
    OK(heddle_listener_accept(rig.listener, NULL, &op)); /* which shows that the listener lives */
    heddle_op_release(&op);
  }
  rig_close(&rig);
}

TEST(a_handshake_survives_the_failure_of_any_one_allocation) { starve_handshakes(NULL); }
TEST(a_handshake_with_a_secret_survives_the_failure_of_any_one_allocation) {
  starve_handshakes("the secret of these tests");
}

TEST(a_connection_whose_handle_cannot_be_made_is_a_status) {
  Rig rig = rig_open();
  heddle_op op;
  heddle_outcome outcome;
  OK(heddle_worker_connect(rig.worker, heddle_listener_address(rig.listener), NULL, &op));
  OK(heddle_op_wait(&op));
  ration_allocations(0, 1);
  FAILS(heddle_op_outcome(&op, &outcome), OUT_OF_RESOURCES, "out of memory");
  CHECK(outcome.endpoint == NULL);
  heddle_endpoint_release(DONE(&op).endpoint);
  rig_close(&rig);
}
