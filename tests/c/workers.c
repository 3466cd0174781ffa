/* Progress, sleeping, other threads, and shutting down. */
#include <poll.h>
#include <pthread.h>

#include "rig.h"

typedef struct Jobs {
  int run;
  int cancelled;
} Jobs;

static void count_job(void* user, heddle_code code) {
  Jobs* jobs = user;
  if (code == HEDDLE_CODE_OK) {
    ++jobs->run;
    return;
  }
  CHECK_EQUAL(code, HEDDLE_CODE_CANCELLED);
  CHECK_CONTAINS(heddle_last_error(), "the worker was destroyed");
  ++jobs->cancelled;
}

TEST(each_job_that_a_mailbox_takes_is_called_once) {
  heddle_context* context = context_with("worker.mailbox", "4");
  heddle_worker* worker;
  heddle_mailbox* mailbox;
  Jobs jobs = {0};
  OK(heddle_worker_create(context, NULL, &worker));
  OK(heddle_mailbox_create(worker, &mailbox));
  CHECK_EQUAL(heddle_worker_progress(worker), 0);
  PENDING(heddle_worker_wait_for(worker, 0));
  PENDING(heddle_worker_wait_for(worker, MILLISECOND));

  for (int index = 0; index < 4; ++index) OK(heddle_mailbox_post(mailbox, count_job, &jobs));
  FAILS(heddle_mailbox_post(mailbox, count_job, &jobs), FULL, "worker.mailbox");
  CHECK_EQUAL(heddle_worker_progress_some(worker, 1), 1);
  CHECK_EQUAL(jobs.run, 1);
  CHECK_EQUAL(heddle_worker_progress(worker), 3);

  OK(heddle_mailbox_post(mailbox, count_job, &jobs));
  heddle_worker_destroy(worker);
  FAILS(heddle_mailbox_post(mailbox, count_job, &jobs), CANCELLED, "the worker was destroyed");
  heddle_mailbox_destroy(mailbox);
  CHECK_EQUAL(jobs.run, 4);
  CHECK_EQUAL(jobs.cancelled, 1);
  heddle_context_destroy(context);
}

TEST(a_hosts_loop_sleeps_on_the_descriptor_until_a_message_comes) {
  Rig rig = rig_open();
  struct pollfd readable = {.events = POLLIN};
  heddle_op op;
  CHECK(!heddle_worker_arm(rig.worker));
  OK(heddle_worker_descriptor(rig.worker, &readable.fd));
  OK(heddle_recv(rig.far, 1, HEDDLE_MASK_EXACT, NULL, 0, NULL, &op));
  for (int turn = 0; !heddle_worker_arm(rig.worker); ++turn) {
    CHECK(turn < 1000000);
    heddle_worker_progress(rig.worker);
  }
  OK(heddle_send(rig.near, 1, NULL, 0, NULL, NULL));
  do {
    CHECK(poll(&readable, 1, (int)(PATIENCE / MILLISECOND)) == 1);
    do {
      heddle_worker_progress(rig.worker);
    } while (heddle_op_status(&op) == HEDDLE_CODE_PENDING && !heddle_worker_arm(rig.worker));
  } while (heddle_op_status(&op) == HEDDLE_CODE_PENDING);
  DONE(&op);
  rig_close(&rig);
}

typedef struct Helper {
  heddle_worker* worker;
  Jobs jobs;
} Helper;

/* Greets one connection, and then sleeps until a job comes. */
static void* greet_one(void* user) {
  Helper* helper = user;
  heddle_op op;
  OK(heddle_worker_accept(helper->worker, NULL, &op));
  heddle_endpoint* client = DONE(&op).endpoint;
  OK(heddle_send(client, 1, "hello", 6, NULL, NULL));
  while (helper->jobs.run == 0) OK(heddle_worker_wait(helper->worker));
  heddle_endpoint_release(client);
  return NULL;
}

static const heddle_mailbox* assign_to(void* user, const heddle_dialler* dialler) {
  return dialler->greeting_length == 0 ? NULL : user;
}

TEST(a_listener_hands_a_connection_to_another_thread_or_keeps_it) {
  Rig rig = rig_open();
  Helper helper = {0};
  heddle_mailbox* mailbox;
  heddle_listener* listener;
  heddle_op op;
  pthread_t thread;
  OK(heddle_worker_create(rig.context, NULL, &helper.worker));
  OK(heddle_mailbox_create(helper.worker, &mailbox));
  const heddle_listen_options assign = {.size = sizeof assign, .assign = assign_to, .user = mailbox};
  OK(heddle_listener_create(rig.worker, "127.0.0.1:0", &assign, &listener));
  CHECK(pthread_create(&thread, NULL, greet_one, &helper) == 0);

  const heddle_connect_options greeting = {.size = sizeof greeting, .greeting = "!", .greeting_length = 1};
  OK(heddle_worker_connect(rig.worker, heddle_listener_address(listener), &greeting, &op));
  heddle_endpoint* server = DONE(&op).endpoint;
  char buffer[6];
  OK(heddle_recv(server, 1, HEDDLE_MASK_EXACT, buffer, sizeof buffer, NULL, &op));
  DONE(&op);
  CHECK_TEXT(buffer, "hello");
  OK(heddle_mailbox_post(mailbox, count_job, &helper.jobs));
  CHECK(pthread_join(thread, NULL) == 0);

  OK(heddle_worker_connect(rig.worker, heddle_listener_address(listener), NULL, &op));
  heddle_endpoint* kept = DONE(&op).endpoint;
  OK(heddle_listener_accept(listener, NULL, &op));
  heddle_endpoint_release(DONE(&op).endpoint);
  heddle_endpoint_release(kept);
  heddle_endpoint_release(server);
  heddle_listener_destroy(listener);
  heddle_mailbox_destroy(mailbox);
  heddle_worker_destroy(helper.worker);
  rig_close(&rig);
}

TEST(a_worker_uses_the_device_that_it_names) {
  if (provider_is("shm") || provider_is("tcp")) return; /* which have no devices to choose from */
  Rig rig = rig_open();
  const heddle_worker_options options = {.size = sizeof options, .device = "no_such_card"};
  heddle_worker* worker;
  heddle_op op;
  OK(heddle_worker_create(rig.context, &options, &worker));
  OK(heddle_worker_connect(worker, heddle_listener_address(rig.listener), NULL, &op));
  FAILS(heddle_op_finish(&op, NULL), INVALID_SETTING, "no_such_card");
  heddle_worker_destroy(worker);
  rig_close(&rig);
}

TEST(a_worker_lists_its_peers_and_their_counters) {
  Rig rig = rig_open();
  const heddle_endpoint_id near = heddle_endpoint_get_id(rig.near);
  const heddle_endpoint_id far = heddle_endpoint_get_id(rig.far);
  heddle_endpoint_id ids[3] = {0};
  size_t count;
  OK(heddle_worker_peers(rig.worker, NULL, 0, &count));
  CHECK_EQUAL(count, 2);
  OK(heddle_worker_peers(rig.worker, ids, 1, &count));
  CHECK(count == 2 && ids[0] != 0 && ids[1] == 0);
  OK(heddle_worker_peers(rig.worker, ids, 3, &count));
  CHECK(ids[2] == 0 && ((ids[0] == near && ids[1] == far) || (ids[0] == far && ids[1] == near)));

  heddle_counters counters = {.size = sizeof counters};
  OK(heddle_send(rig.near, 1, "abc", 3, NULL, NULL));
  OK(heddle_send(rig.far, 1, "de", 2, NULL, NULL));
  OK(heddle_worker_peer_counters(rig.worker, near, &counters));
  CHECK_EQUAL(counters.bytes_sent, 3);
  OK(heddle_worker_counters(rig.worker, &counters));
  CHECK_EQUAL(counters.bytes_sent, 5);
  CHECK_EQUAL(counters.connections, 2);
  FAILS(heddle_worker_peer_counters(rig.worker, 0, &counters), CLOSED, "endpoint 0");
  rig_close(&rig);
}

TEST(shutting_down_closes_endpoints_and_runs_the_last_callbacks) {
  Rig rig = rig_open();
  Calls received = {0};
  heddle_op op;
  OK(heddle_worker_recv(rig.worker, 1, HEDDLE_MASK_EXACT, NULL, 0, NULL, &op));
  OK(heddle_op_then(&op, note_call, &received));
  OK(heddle_worker_shutdown(rig.worker, NULL, &op));
  DONE(&op);
  CHECK_EQUAL(received.count, 1);
  CHECK_EQUAL(received.outcome.code, HEDDLE_CODE_CLOSED);
  FAILS(heddle_send(rig.near, 1, NULL, 0, NULL, &op), CLOSED, "heddle_send: ");
  rig_close(&rig);
}
