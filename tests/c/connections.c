/* Listening, dialling, what an endpoint tells, and the ways in which it ends. */
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig.h"

TEST(a_listener_tells_its_address_and_a_taken_one_is_a_status) {
  Rig rig = rig_open();
  char address[32];
  snprintf(address, sizeof address, "127.0.0.1:%d", heddle_listener_port(rig.listener));
  CHECK_TEXT(heddle_listener_address(rig.listener), address);
  heddle_listener* second = rig.listener;
  FAILS(heddle_listener_create(rig.worker, address, NULL, &second), ADDRESS_IN_USE, address);
  CHECK(second == NULL);
  FAILS(heddle_listener_create(rig.worker, "127.0.0.1:port", NULL, &second), INVALID_ARGUMENT, "port");

  heddle_op op;
  heddle_outcome outcome;
  FAILS(heddle_worker_connect(rig.worker, "127.0.0.1:0", NULL, &op), INVALID_ARGUMENT, "no port to dial");
  OK(heddle_listener_accept(rig.listener, NULL, &op));
  heddle_listener_destroy(rig.listener);
  rig.listener = NULL;
  FAILS(heddle_op_finish(&op, &outcome), CANCELLED, "listener");
  CHECK(outcome.endpoint == NULL);
  rig_close(&rig);
}

static const char* admit_friends(void* user, const heddle_dialler* dialler) {
  ++*(int*)user;
  CHECK_EQUAL(dialler->size, sizeof *dialler);
  CHECK_CONTAINS(dialler->address, "127.0.0.2:");
  CHECK(dialler->greeting[dialler->greeting_length] == '\0');
  return dialler->greeting_length == 4 && memcmp(dialler->greeting, "p\0al", 4) == 0 ? NULL : dialler->greeting;
}

TEST(a_listener_screens_diallers_by_their_greeting) {
  Rig rig = rig_open();
  int screened = 0;
  heddle_listener* listener;
  heddle_op op;
  const heddle_listen_options screen = {.size = sizeof screen, .screen = admit_friends, .user = &screened};
  OK(heddle_listener_create(rig.worker, "127.0.0.1:0", &screen, &listener));
  const char* address = heddle_listener_address(listener);

  heddle_connect_options how = {.size = sizeof how, .greeting = "foes", .greeting_length = 3, .from = "127.0.0.2"};
  OK(heddle_worker_connect(rig.worker, address, &how, &op));
  FAILS(heddle_op_finish(&op, NULL), REFUSED, "foe");
  CHECK(strstr(heddle_last_error(), "foes") == NULL);
  how.greeting_length = HEDDLE_MAX_GREETING + 1;
  FAILS(heddle_worker_connect(rig.worker, address, &how, &op), INVALID_ARGUMENT, "the limit is 4096");

  how.greeting = "p\0al";
  how.greeting_length = 4;
  OK(heddle_worker_connect(rig.worker, address, &how, &op));
  heddle_endpoint* dialled = DONE(&op).endpoint;
  OK(heddle_listener_accept(listener, NULL, &op));
  heddle_endpoint* accepted = DONE(&op).endpoint;
  CHECK_EQUAL(screened, 2);
  CHECK_EQUAL(info_of(accepted).greeting_length, 4);
  CHECK(memcmp(info_of(accepted).greeting, "p\0al", 5) == 0);
  heddle_counters counters = {.size = sizeof counters};
  OK(heddle_worker_counters(rig.worker, &counters));
  CHECK(counters.dropped_diallers >= 1);
  heddle_endpoint_release(dialled);
  heddle_endpoint_release(accepted);
  heddle_listener_destroy(listener);
  rig_close(&rig);
}

TEST(a_dial_that_is_not_answered_and_an_accept_time_out) {
  Rig rig = rig_open();
  heddle_worker* idle;
  heddle_listener* deaf;
  heddle_op op;
  OK(heddle_worker_create(rig.context, NULL, &idle));
  OK(heddle_listener_create(idle, "127.0.0.1:0", NULL, &deaf));
  const heddle_connect_options hurried = {.size = sizeof hurried, .timeout_ns = 7 * MILLISECOND};
  OK(heddle_worker_connect(rig.worker, heddle_listener_address(deaf), &hurried, &op));
  FAILS(heddle_op_finish(&op, NULL), TIMED_OUT, "7 ms");

  const heddle_options brief = {.size = sizeof brief, .timeout_ns = MILLISECOND};
  OK(heddle_listener_accept(rig.listener, &brief, &op));
  FAILS(heddle_op_finish(&op, NULL), TIMED_OUT, "its timeout, 1 ms");
  OK(heddle_worker_accept(rig.worker, &brief, &op));
  FAILS(heddle_op_finish(&op, NULL), TIMED_OUT, "its timeout, 1 ms");
  heddle_listener_destroy(deaf);
  heddle_worker_destroy(idle);
  rig_close(&rig);
}

TEST(a_listener_a_dial_and_a_peer_each_take_a_secret) {
  static const char secret[] = "any bytes, \0 among them";
  Rig rig = rig_open();
  heddle_listen_options listening = {.size = sizeof listening, .secret = secret};
  heddle_connect_options dialling = {.size = sizeof dialling, .secret = secret, .secret_length = 15};
  const heddle_peer_options peering = {.size = sizeof peering, .secret = secret, .secret_length = sizeof secret};
  heddle_listener* listener;
  heddle_peer* peer;
  heddle_op op;
  FAILS(heddle_listener_create(rig.worker, "127.0.0.1:0", &listening, &listener), INVALID_ARGUMENT, "length is 0");
  listening.secret_length = sizeof secret;
  OK(heddle_listener_create(rig.worker, "127.0.0.1:0", &listening, &listener));
  const char* address = heddle_listener_address(listener);

  FAILS(heddle_worker_connect(rig.worker, address, &dialling, &op), INVALID_ARGUMENT, "has 15 bytes");
  dialling.secret_length = sizeof secret - 1;
  OK(heddle_worker_connect(rig.worker, address, &dialling, &op));
  FAILS(heddle_op_finish(&op, NULL), ACCESS_DENIED, "different secrets");
  dialling.secret_length = sizeof secret;
  OK(heddle_worker_connect(rig.worker, address, &dialling, &op));
  heddle_endpoint* dialled = DONE(&op).endpoint;
  const uint64_t both = HEDDLE_ENDPOINT_AUTHENTICATED | HEDDLE_ENDPOINT_ENCRYPTED;
  CHECK_EQUAL(info_of(dialled).flags & both, provider_is("tcp") ? both : HEDDLE_ENDPOINT_AUTHENTICATED);
  CHECK_EQUAL(info_of(rig.near).flags & both, 0);

  OK(heddle_peer_create(rig.worker, address, &peering, &peer));
  OK(heddle_peer_connect(peer, NULL, &op));
  heddle_endpoint_release(DONE(&op).endpoint);
  heddle_peer_destroy(peer);
  heddle_endpoint_release(dialled);
  heddle_listener_destroy(listener);
  rig_close(&rig);
}

TEST(an_endpoint_tells_what_it_runs_on) {
  Rig rig = rig_with("protocol.rendezvous_threshold", "1000");
  char host[256];
  CHECK(gethostname(host, sizeof host) == 0);
  const heddle_endpoint_info info = info_of(rig.near);
  CHECK_EQUAL(info.size, sizeof info);
  CHECK_TEXT(info.peer_address, heddle_listener_address(rig.listener));
  CHECK_TEXT(info.peer_host, host);
  CHECK_TEXT(info.greeting, "");
  CHECK_EQUAL(info.rendezvous_threshold, 1000);
  CHECK(info.transfer_limit > info.fragment_size);
  CHECK(((info.flags & HEDDLE_ENDPOINT_ONE_SIDED) != 0) == (provider_is("shm") || provider_is("verbs")));
  const char* detail = provider_is("shm") ? "ring_size" : provider_is("verbs") ? "mtu" : "libfabric";
  CHECK(provider_is("tcp") || detail_named(info.details, info.detail_count, detail) != NULL);
  CHECK(info_of(rig.near).details == info.details);
  if (provider_is("verbs")) {
    CHECK_TEXT(info.device, "mlx5_0");
    CHECK_TEXT(info.path, "mlx5");
    CHECK_EQUAL(info.copy_limit, 64 << 10);
    CHECK_EQUAL(info.fragment_size, 8192);
    CHECK(info.inline_put_limit > info.inline_limit && info.inline_limit > 0);
    CHECK_EQUAL(info.flags, HEDDLE_ENDPOINT_EMULATED | HEDDLE_ENDPOINT_ONE_SIDED | HEDDLE_ENDPOINT_ABORTABLE |
                                HEDDLE_ENDPOINT_TARGET_FREE | HEDDLE_ENDPOINT_CAN_SLEEP |
                                HEDDLE_ENDPOINT_DEVICE_ATOMICS);
  } else {
    CHECK_EQUAL(info.flags & (HEDDLE_ENDPOINT_EMULATED | HEDDLE_ENDPOINT_TARGET_FREE), 0);
  }
  rig_close(&rig);
}

typedef struct RailTotals {
  uint64_t rails, lanes, striped_bytes, failures;
} RailTotals;

static void add_rail(void* user, const heddle_rail_info* rail) {
  RailTotals* totals = user;
  CHECK(rail->size == sizeof *rail && *rail->device != 0 && rail->peer_device != NULL);
  ++totals->rails;
  totals->lanes += rail->lanes;
  totals->striped_bytes += rail->striped_bytes;
  totals->failures += rail->failures;
}

static RailTotals rails_of(const heddle_endpoint* endpoint) {
  RailTotals totals = {0};
  OK(heddle_endpoint_rails(endpoint, add_rail, &totals));
  return totals;
}

TEST(a_plain_connection_has_one_rail) {
  Rig rig = rig_open();
  const RailTotals totals = rails_of(rig.near);
  CHECK(totals.rails == 1 && totals.lanes == 1 && totals.failures == 0);
  const heddle_endpoint_info info = info_of(rig.near);
  CHECK_TEXT(detail_named(info.details, info.detail_count, "rails"), "1");
  heddle_counters counters = {.size = sizeof counters, .rail_failures = 99};
  OK(heddle_endpoint_counters(rig.near, &counters));
  CHECK_EQUAL(counters.rail_failures, 0);
  rig_close(&rig);
}

TEST(an_endpoint_is_one_pointer_until_its_last_release_closes_it) {
  Rig rig = rig_open();
  heddle_endpoint* found;
  heddle_op op;
  const heddle_endpoint_id id = heddle_endpoint_get_id(rig.near);
  CHECK(id != 0 && id != heddle_endpoint_get_id(rig.far));
  CHECK(heddle_endpoint_get_user(rig.near) == NULL);
  OK(heddle_endpoint_set_user(rig.near, &rig));
  OK(heddle_worker_endpoint(rig.worker, id, &found));
  CHECK(found == rig.near && heddle_endpoint_retain(found) == found);
  heddle_endpoint_release(found);
  heddle_endpoint_release(found);
  CHECK(heddle_endpoint_get_user(rig.near) == &rig);
  OK(heddle_endpoint_flush(rig.near, NULL, &op));
  DONE(&op);

  OK(heddle_endpoint_closed(rig.far, NULL, &op));
  heddle_endpoint_release(rig.near);
  rig.near = NULL;
  DONE(&op);
  FAILS(heddle_worker_endpoint(rig.worker, id, &found), CLOSED, "has been released");
  CHECK(found == NULL);
  rig_close(&rig);
}

TEST(closing_delivers_and_then_refuses_posts) {
  Rig rig = rig_open();
  heddle_op op;
  char buffer[5];
  OK(heddle_send(rig.near, 1, "last", 5, NULL, NULL));
  OK(heddle_endpoint_close(rig.near, NULL, &op));
  DONE(&op);
  FAILS(heddle_send(rig.near, 1, "late", 5, NULL, &op), CLOSED, "heddle_send: ");
  OK(heddle_recv(rig.far, 1, HEDDLE_MASK_EXACT, buffer, sizeof buffer, NULL, &op));
  DONE(&op);
  CHECK_TEXT(buffer, "last");
  /* This one reuses what held the last, and must not be taken to have met its message. */
  FAILS(heddle_recv(rig.near, 1, HEDDLE_MASK_EXACT, buffer, sizeof buffer, NULL, &op), CLOSED, "heddle_recv: ");
  rig_close(&rig);
}

TEST(an_abort_ends_the_operations_of_both_sides) {
  Rig rig = rig_open();
  heddle_op ours;
  heddle_op theirs;
  OK(heddle_recv(rig.near, 1, HEDDLE_MASK_EXACT, NULL, 0, NULL, &ours));
  OK(heddle_endpoint_closed(rig.far, NULL, &theirs));
  OK(heddle_endpoint_abort(rig.near));
  FAILS(heddle_op_finish(&ours, NULL), ABORTED, "abort");
  FAILS(heddle_op_finish(&theirs, NULL), PEER_LOST, "127.0.0.1");
  heddle_counters counters = {.size = sizeof counters};
  OK(heddle_worker_counters(rig.worker, &counters));
  CHECK_EQUAL(counters.lost_connections, 2);
  rig_close(&rig);
}

TEST(a_killed_peer_is_a_status_and_others_carry_on) {
  Rig rig = rig_open();
  pid_t child;
  char* arguments[] = {"c-api", "--peer", (char*)heddle_listener_address(rig.listener), NULL};
  CHECK(posix_spawn(&child, "/proc/self/exe", NULL, NULL, arguments, environ) == 0);
  heddle_op op;
  OK(heddle_listener_accept(rig.listener, NULL, &op));
  heddle_endpoint* doomed = DONE(&op).endpoint;

  unsigned char* data = pattern(LARGE, 0);
  Calls sent = {0};
  OK(heddle_send(doomed, 1, data, LARGE, NULL, &op));
  OK(heddle_op_then(&op, note_call, &sent));
  OK(heddle_recv(doomed, 0, HEDDLE_MASK_ANY, NULL, 0, NULL, &op));
  CHECK(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
  FAILS(heddle_op_finish(&op, NULL), PEER_LOST, info_of(doomed).peer_address);
  TURN_UNTIL(rig.worker, sent.count == 1);
  CHECK_EQUAL(sent.outcome.code, HEDDLE_CODE_PEER_LOST);
  CHECK_CONTAINS(sent.error, info_of(doomed).peer_address);
  FAILS(heddle_send(doomed, 1, NULL, 0, NULL, NULL), PEER_LOST, info_of(doomed).peer_address);

  OK(heddle_endpoint_close(rig.near, NULL, &op));
  DONE(&op);
  free(data);
  heddle_endpoint_release(doomed);
  rig_close(&rig);
}

TEST(the_count_of_rails_is_fresh_and_earlier_details_stay_valid) {
  const uint64_t rails = provider_is("tcp") ? 2 : 1;
  Rig rig = rig_with("tcp.interfaces", "127.0.0.1,127.0.0.2");
  const heddle_endpoint_info before = info_of(rig.near);
  unsigned char* data = pattern(LARGE, 1);
  unsigned char* room = pattern(LARGE, 2);
  for (int round = 0; rails_of(rig.near).lanes < rails || (rails > 1 && rails_of(rig.far).striped_bytes == 0);
       ++round) {
    CHECK(round < 10000);
    heddle_op sent;
    heddle_op received;
    OK(heddle_recv(rig.far, 1, HEDDLE_MASK_EXACT, room, LARGE, NULL, &received));
    OK(heddle_send(rig.near, 1, data, LARGE, NULL, &sent));
    DONE(&sent);
    DONE(&received);
  }
  const heddle_endpoint_info after = info_of(rig.near);
  CHECK_TEXT(detail_named(after.details, after.detail_count, "rails"), rails == 2 ? "2" : "1");
  CHECK_TEXT(detail_named(before.details, before.detail_count, "rails"), "1");
  CHECK_EQUAL(rails_of(rig.near).rails, rails);
  rig_close(&rig);
  free(data);
  free(room);
}
