/* The call layer: a service and its client on one worker. */
#include <stdlib.h>
#include <time.h>

#include "rig.h"

typedef struct Pair {
  Rig rig;
  heddle_service* service;
  heddle_client* client;
  heddle_call* held;
} Pair;

static void echo(void* user, heddle_call* call) {
  (void)user;
  OK(heddle_call_reply(call, heddle_call_request(call), heddle_call_request_length(call)));
  heddle_call_release(call);
}

static void hold(void* user, heddle_call* call) {
  ((Pair*)user)->held = heddle_call_retain(call);
  heddle_call_release(call);
}

static void pair_open(Pair* pair, const heddle_service_options* options) {
  const heddle_client_options named = {.size = sizeof named, .name = "front"};
  const char* address;
  *pair = (Pair){.rig = rig_open()};
  OK(heddle_service_create(pair->rig.worker, options, &pair->service));
  OK(heddle_service_handle(pair->service, "echo", echo, NULL));
  OK(heddle_service_handle(pair->service, "hold", hold, pair));
  OK(heddle_service_listen(pair->service, "127.0.0.1:0", NULL, &address));
  OK(heddle_client_create(pair->rig.worker, address, &named, NULL, &pair->client));
}

static void pair_close(Pair* pair) {
  heddle_client_destroy(pair->client);
  heddle_service_destroy(pair->service);
  rig_close(&pair->rig);
}

static heddle_op begin_call(heddle_client* client, const char* name, const char* request, void* reply, size_t capacity,
                            const heddle_call_options* options) {
  heddle_method method;
  heddle_op op;
  OK(heddle_method_named(name, &method));
  OK(heddle_client_call(client, &method, request, strlen(request) + 1, reply, capacity, options, &op));
  return op;
}

/* Release it. */
static heddle_call* next_held(Pair* pair) {
  TURN_UNTIL(pair->rig.worker, pair->held != NULL);
  heddle_call* call = pair->held;
  pair->held = NULL;
  return call;
}

TEST(a_reply_goes_to_a_buffer_or_to_memory_of_its_own) {
  const heddle_call_options allocate = {.size = sizeof allocate, .flags = HEDDLE_CALL_ALLOCATE_REPLY};
  char reply[8] = {0};
  heddle_outcome outcome;
  Pair pair;
  pair_open(&pair, NULL);
  heddle_op op = begin_call(pair.client, "echo", "hello", reply, sizeof reply, NULL);
  outcome = DONE(&op);
  CHECK(outcome.length == 6 && outcome.reply == NULL);
  CHECK_TEXT(reply, "hello");

  op = begin_call(pair.client, "echo", "far too long", reply, 3, NULL);
  FAILS(heddle_op_finish(&op, &outcome), TRUNCATED, "");
  CHECK_EQUAL(outcome.length, 13);
  CHECK_TEXT(reply, "farlo");

  const char* requests[] = {"short", "a reply that is longer than those which lie within their object"};
  for (size_t index = 0; index < COUNT(requests); ++index) {
    Calls ended = {0};
    op = begin_call(pair.client, "echo", requests[index], NULL, 0, &allocate);
    OK(heddle_op_then(&op, note_call, &ended));
    TURN_UNTIL(pair.rig.worker, ended.count == 1);
    CHECK_TEXT(heddle_reply_data(ended.outcome.reply), requests[index]);
    CHECK(heddle_reply_length(ended.outcome.reply) == strlen(requests[index]) + 1);
    CHECK(ended.outcome.length == strlen(requests[index]) + 1);
    heddle_reply_destroy(ended.outcome.reply);
    op = begin_call(pair.client, "echo", requests[index], NULL, 0, &allocate);
    OK(heddle_op_finish(&op, NULL));
  }
  pair_close(&pair);
}

static void count_done(void* user) { ++*(int*)user; }

TEST(a_handler_reads_and_writes_lent_buffers_and_replies_in_place) {
  unsigned char* mine = pattern(LARGE, 1);
  unsigned char* theirs = pattern(LARGE, 2);
  char word[8] = {0};
  char reply[4];
  int done = 0;
  const heddle_lent lent[] = {{mine, LARGE, HEDDLE_RIGHTS_READ}, {word, sizeof word, HEDDLE_RIGHTS_WRITE}};
  const heddle_call_options options = {.size = sizeof options, .lent = lent, .lent_count = COUNT(lent)};
  heddle_endpoint* client;
  heddle_op transfer;
  Pair pair;
  pair_open(&pair, NULL);
  heddle_op op = begin_call(pair.client, "hold", "", reply, sizeof reply, &options);
  heddle_call* call = next_held(&pair);
  CHECK(heddle_call_lent_count(call) == 2 && heddle_call_lent_length(call, 0) == LARGE);
  CHECK(heddle_call_deadline_ns(call) == 0 && heddle_call_time_left_ns(call) == 0);
  OK(heddle_call_client(call, &client));
  CHECK_TEXT(info_of(client).provider, provider());
  heddle_endpoint_release(client);

  OK(heddle_call_write(call, 0, "x", 1, 0, &transfer));
  FAILS(heddle_op_wait(&transfer), ACCESS_DENIED, "");
  heddle_op_release(&transfer);
  OK(heddle_call_read(call, 0, theirs, LARGE, 0, &transfer));
  DONE(&transfer);
  CHECK(has_pattern(theirs, LARGE, 1));
  OK(heddle_call_write(call, 1, "abc", 3, 2, &transfer));
  DONE(&transfer);
  OK(heddle_call_reply_in_place(call, "fin", 4, count_done, &done));
  heddle_call_release(call);
  DONE(&op);
  CHECK_TEXT(word + 2, "abc");
  CHECK_TEXT(reply, "fin");
  TURN_UNTIL(pair.rig.worker, done == 1);
  pair_close(&pair);
  CHECK_EQUAL(done, 1);
  free(mine);
  free(theirs);
}

TEST(a_handler_learns_of_a_deadline_and_a_cancel) {
  const heddle_call_options timed = {.size = sizeof timed, .timeout_ns = PATIENCE};
  struct timespec now;
  heddle_op given_up;
  Pair pair;
  pair_open(&pair, NULL);
  heddle_op op = begin_call(pair.client, "hold", "", NULL, 0, &timed);
  heddle_call* call = next_held(&pair);
  CHECK(heddle_call_time_left_ns(call) - 1 < PATIENCE);
  const uint64_t deadline = heddle_call_deadline_ns(call);
  clock_gettime(CLOCK_MONOTONIC, &now);
  CHECK(deadline - ((uint64_t)now.tv_sec * 1000 * MILLISECOND + (uint64_t)now.tv_nsec) <= PATIENCE);
  OK(heddle_call_status(call));
  OK(heddle_call_cancelled(call, &given_up));
  OK(heddle_op_cancel(&op));
  FAILS(heddle_op_finish(&op, NULL), CANCELLED, "cancelled");
  DONE(&given_up);
  FAILS(heddle_call_status(call), CANCELLED, "cancelled");
  heddle_call_release(call);
  pair_close(&pair);
}

TEST(a_failed_call_says_whether_it_may_have_run_and_is_counted) {
  const heddle_service_options narrow = {.size = sizeof narrow, .name = "store", .max_calls = 2};
  heddle_call_counters counters = {.size = sizeof counters};
  heddle_metrics* metrics[2];
  char* text;
  Pair pair;
  pair_open(&pair, &narrow);
  OK(heddle_service_metrics(pair.service, &metrics[0]));
  OK(heddle_client_metrics(pair.client, &metrics[1]));
  FAILS(heddle_service_handle(pair.service, "echo", echo, NULL), INVALID_ARGUMENT, "already has a handler");
  heddle_op op = begin_call(pair.client, "absent", "", NULL, 0, NULL);
  FAILS(heddle_op_finish(&op, NULL), UNKNOWN_METHOD, "absent");
  op = begin_call(pair.client, "hold", "", NULL, 0, NULL);
  heddle_call* call = next_held(&pair);
  heddle_op refused = begin_call(pair.client, "echo", "", NULL, 0, NULL);
  FAILS(heddle_op_finish(&refused, NULL), OVERLOADED, "max_calls");
  OK(heddle_call_fail(call, "the disk is full"));
  heddle_call_release(call);
  FAILS(heddle_op_finish(&op, NULL), HANDLER_FAILED, "the disk is full");
  CHECK(heddle_may_have_run(HEDDLE_CODE_HANDLER_FAILED) && !heddle_may_have_run(HEDDLE_CODE_OVERLOADED));
  pair_close(&pair);

  for (size_t index = 0; index < COUNT(metrics); ++index) {
    OK(heddle_metrics_counters(metrics[index], &counters));
    CHECK(counters.unknown_method == 1 && counters.overloaded == 1 && counters.failed == 1 && counters.succeeded == 0);
  }
  OK(heddle_prometheus_text(metrics, COUNT(metrics), &text));
  CHECK_CONTAINS(text, "\"store\"");
  CHECK_CONTAINS(text, "\"front\"");
  free(text);
  for (size_t index = 0; index < COUNT(metrics); ++index) heddle_metrics_destroy(metrics[index]);
}

TEST(a_draining_service_answers_the_calls_that_it_holds) {
  heddle_op drain;
  Pair pair;
  pair_open(&pair, NULL);
  heddle_op op = begin_call(pair.client, "hold", "", NULL, 0, NULL);
  heddle_call* call = next_held(&pair);
  OK(heddle_service_drain(pair.service, NULL, &drain));
  heddle_op late = begin_call(pair.client, "echo", "", NULL, 0, NULL);
  FAILS(heddle_op_finish(&late, NULL), UNAVAILABLE, "draining");
  PENDING(heddle_op_status(&drain));
  OK(heddle_call_reply(call, NULL, 0));
  heddle_call_release(call);
  DONE(&op);
  DONE(&drain);
  pair_close(&pair);
}

static const heddle_mailbox* to_mailbox(void* user, const heddle_dialler* dialler) {
  (void)dialler;
  return user;
}

TEST(a_service_takes_connections_that_are_given_or_assigned_to_it) {
  heddle_mailbox* mailbox;
  heddle_listener* front;
  heddle_client* clients[2];
  heddle_endpoint* server;
  heddle_op op;
  Pair pair;
  pair_open(&pair, NULL);
  OK(heddle_mailbox_create(pair.rig.worker, &mailbox));
  const heddle_listen_options assigning = {.size = sizeof assigning, .assign = to_mailbox, .user = mailbox};
  OK(heddle_listener_create(pair.rig.worker, "127.0.0.1:0", &assigning, &front));
  OK(heddle_service_serve_assigned(pair.service));
  OK(heddle_service_serve(pair.service, pair.rig.far));
  OK(heddle_client_create(pair.rig.worker, heddle_listener_address(front), NULL, NULL, &clients[0]));
  OK(heddle_client_create_on(pair.rig.worker, pair.rig.near, NULL, &clients[1]));
  OK(heddle_client_endpoint(clients[0], &server));
  CHECK(server == NULL);
  for (size_t index = 0; index < COUNT(clients); ++index) {
    char reply[2] = {0};
    OK(heddle_client_connect(clients[index], NULL, &op));
    DONE(&op);
    OK(heddle_client_endpoint(clients[index], &server));
    CHECK(server != NULL && (server == pair.rig.near) == (index == 1));
    heddle_endpoint_release(server);
    op = begin_call(clients[index], "echo", "a", reply, sizeof reply, NULL);
    DONE(&op);
    CHECK_TEXT(reply, "a");
    heddle_client_destroy(clients[index]);
  }
  heddle_listener_destroy(front);
  heddle_mailbox_destroy(mailbox);
  pair_close(&pair);
}

TEST(a_service_its_calls_and_a_client_outlive_their_worker) {
  heddle_method method = {{0}};
  char byte;
  Pair pair;
  pair_open(&pair, NULL);
  heddle_op op = begin_call(pair.client, "hold", "kept", NULL, 0, NULL);
  heddle_call* call = next_held(&pair);
  heddle_worker_destroy(pair.rig.worker);
  pair.rig.worker = NULL;
  FAILS(heddle_op_finish(&op, NULL), CANCELLED, "the worker was destroyed");
  FAILS(heddle_client_call(pair.client, &method, NULL, 0, NULL, 0, NULL, &op), CANCELLED, "the worker was destroyed");
  FAILS(heddle_service_drain(pair.service, NULL, &op), CANCELLED, "the worker was destroyed");
  FAILS(heddle_call_read(call, 0, &byte, 1, 0, &op), CANCELLED, "the worker was destroyed");
  pair_close(&pair);
  CHECK_TEXT(heddle_call_request(call), "kept");
  OK(heddle_call_reply(call, NULL, 0));
  heddle_call_release(call);
}
