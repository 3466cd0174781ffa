/* The handle of an operation: looking, waiting, and the ways to give it up. */
#include <stdlib.h>

#include "rig.h"

static heddle_op await_tag(const Rig* rig, heddle_tag tag) {
  heddle_op op;
  OK(heddle_recv(rig->far, tag, HEDDLE_MASK_EXACT, NULL, 0, NULL, &op));
  return op;
}

static void expect_empty(heddle_op* op) {
  const heddle_op empty = {{0}};
  CHECK(memcmp(op, &empty, sizeof empty) == 0);
}

TEST(looking_and_waiting_leave_the_operation_yours) {
  Rig rig = rig_open();
  heddle_op op = await_tag(&rig, 7);
  heddle_outcome outcome;
  FAILS(heddle_op_status(NULL), INVALID_ARGUMENT, "op is NULL");
  PENDING(heddle_op_status(&op));
  PENDING(heddle_op_outcome(&op, &outcome));
  CHECK(outcome.code == HEDDLE_CODE_PENDING && outcome.sender == 0);
  PENDING(heddle_op_wait_for(&op, 0));
  PENDING(heddle_op_wait_for(&op, MILLISECOND));
  CHECK_CONTAINS(heddle_last_error(), "op is NULL");

  OK(heddle_send(rig.near, 7, NULL, 0, NULL, NULL));
  OK(heddle_op_wait(&op));
  OK(heddle_op_wait_for(&op, UINT64_MAX));
  OK(heddle_op_cancel(&op));
  OK(heddle_op_outcome(&op, &outcome));
  CHECK_EQUAL(outcome.tag, 7);
  OK(heddle_op_finish(&op, NULL));
  expect_empty(&op);
  rig_close(&rig);
}

TEST(a_cancelled_or_released_receive_takes_no_message) {
  Rig rig = rig_open();
  heddle_op cancelled = await_tag(&rig, 7);
  heddle_op released = await_tag(&rig, 7);
  heddle_op kept = await_tag(&rig, 7);
  OK(heddle_op_cancel(&cancelled));
  FAILS(heddle_op_status(&cancelled), CANCELLED, "cancelled");
  FAILS(heddle_op_wait(&cancelled), CANCELLED, "cancelled");
  FAILS(heddle_op_finish(&cancelled, NULL), CANCELLED, "cancelled");
  expect_empty(&cancelled);
  heddle_op_release(&released);
  expect_empty(&released);
  OK(heddle_send(rig.near, 7, NULL, 0, NULL, NULL));
  DONE(&kept);
  rig_close(&rig);
}

TEST(a_canceller_reaches_an_operation_that_has_a_callback) {
  Rig rig = rig_open();
  heddle_canceller canceller = {{0}};
  OK(heddle_canceller_cancel(&canceller));
  for (int reclaims = 0; reclaims < 2; ++reclaims) {
    Calls ended = {0};
    heddle_op op = await_tag(&rig, 7);
    OK(heddle_op_canceller(&op, &canceller));
    OK(heddle_op_then(&op, note_call, &ended));
    CHECK(heddle_canceller_is_pending(&canceller));
    OK(reclaims ? heddle_canceller_reclaim(&canceller) : heddle_canceller_cancel(&canceller));
    CHECK(!heddle_canceller_is_pending(&canceller) && ended.count == 0);
    TURN_UNTIL(rig.worker, ended.count == 1);
    CHECK_EQUAL(ended.outcome.code, HEDDLE_CODE_CANCELLED);
  }
  rig_close(&rig);
  OK(heddle_canceller_reclaim(&canceller));
}

TEST(a_send_that_has_started_cannot_be_withdrawn_but_is_cancelled_alone) {
  Rig rig = rig_open();
  unsigned char* data = pattern(LARGE, 1);
  heddle_op send;
  heddle_op op = await_tag(&rig, 7);
  CHECK(heddle_op_withdraw(&op));
  FAILS(heddle_op_finish(&op, NULL), CANCELLED, "cancelled");

  OK(heddle_send(rig.near, 1, data, LARGE, NULL, &send));
  OK(heddle_probe(rig.far, 1, HEDDLE_MASK_EXACT, NULL, &op));
  DONE(&op);
  CHECK(!heddle_op_withdraw(&send));
  OK(heddle_op_cancel(&send));
  FAILS(heddle_op_finish(&send, NULL), CANCELLED, "cancelled");
  free(data);
  op = await_tag(&rig, 7);
  OK(heddle_send(rig.near, 7, NULL, 0, NULL, NULL));
  DONE(&op);
  rig_close(&rig);
}

TEST(timers_end_in_order) {
  Rig rig = rig_open();
  heddle_op soon;
  heddle_op never;
  OK(heddle_worker_timer(rig.worker, UINT64_MAX, &never));
  OK(heddle_worker_timer(rig.worker, MILLISECOND, &soon));
  PENDING(heddle_op_status(&soon));
  DONE(&soon);
  PENDING(heddle_op_status(&never));
  heddle_op_release(&never);
  rig_close(&rig);
}

TEST(a_callback_runs_once_and_only_inside_progress) {
  Rig rig = rig_open();
  Calls sent = {0};
  Calls received = {0};
  heddle_op op = await_tag(&rig, 7);
  OK(heddle_op_then(&op, note_call, &received));
  expect_empty(&op);
  OK(heddle_send(rig.near, 7, NULL, 0, NULL, &op));
  OK(heddle_op_wait_for(&op, PATIENCE));
  OK(heddle_op_then(&op, note_call, &sent));
  CHECK_EQUAL(sent.count, 0);
  TURN_UNTIL(rig.worker, sent.count != 0 && received.count != 0);
  OK(sent.outcome.code);
  OK(received.outcome.code);
  CHECK_EQUAL(received.outcome.tag, 7);
  CHECK_EQUAL(received.outcome.sender, heddle_endpoint_get_id(rig.far));
  rig_close(&rig);
  CHECK(sent.count == 1 && received.count == 1);
}

TEST(a_callback_and_each_look_get_a_reference_of_their_own_to_a_new_endpoint) {
  Rig rig = rig_open();
  Calls dialled = {0};
  heddle_outcome seen;
  heddle_op op;
  OK(heddle_worker_connect(rig.worker, heddle_listener_address(rig.listener), NULL, &op));
  OK(heddle_op_wait(&op));
  OK(heddle_op_outcome(&op, &seen));
  OK(heddle_op_then(&op, note_call, &dialled));
  TURN_UNTIL(rig.worker, dialled.count == 1);
  CHECK(seen.endpoint != NULL && dialled.outcome.endpoint == seen.endpoint);
  heddle_endpoint_release(seen.endpoint);
  OK(heddle_endpoint_flush(dialled.outcome.endpoint, NULL, &op));
  DONE(&op);
  heddle_endpoint_release(dialled.outcome.endpoint);
  rig_close(&rig);
}

typedef struct Waiter {
  heddle_worker* worker;
  heddle_op op;
  bool has_tried;
} Waiter;

static void try_to_wait(void* user, const heddle_outcome* outcome) {
  Waiter* waiter = user;
  heddle_outcome inner;
  OK(outcome->code);
  FAILS(heddle_op_wait(&waiter->op), WOULD_DEADLOCK, "inside a callback");
  FAILS(heddle_op_finish(&waiter->op, &inner), WOULD_DEADLOCK, "inside a callback");
  CHECK_EQUAL(inner.code, HEDDLE_CODE_WOULD_DEADLOCK);
  FAILS(heddle_worker_wait(waiter->worker), WOULD_DEADLOCK, "inside a callback");
  waiter->has_tried = true;
}

TEST(waiting_inside_a_callback_is_refused_and_loses_nothing) {
  Rig rig = rig_open();
  Waiter waiter = {.worker = rig.worker, .op = await_tag(&rig, 7)};
  heddle_op op;
  OK(heddle_send(rig.near, 1, NULL, 0, NULL, &op));
  OK(heddle_op_then(&op, try_to_wait, &waiter));
  TURN_UNTIL(rig.worker, waiter.has_tried);
  OK(heddle_send(rig.near, 7, NULL, 0, NULL, NULL));
  CHECK_EQUAL(DONE(&waiter.op).tag, 7);
  rig_close(&rig);
}

TEST(a_detached_operation_runs_on_and_its_failure_is_counted) {
  Rig rig = rig_with("log.level", "error");
  unsigned char* data = pattern(LARGE, 1);
  unsigned char* buffer = pattern(LARGE, 2);
  heddle_op op;
  OK(heddle_send(rig.near, 1, data, LARGE, NULL, &op));
  OK(heddle_op_detach(&op));
  expect_empty(&op);
  OK(heddle_recv(rig.far, 1, HEDDLE_MASK_EXACT, buffer, LARGE, NULL, &op));
  DONE(&op);
  CHECK(has_pattern(buffer, LARGE, 1));
  OK(heddle_endpoint_flush(rig.near, NULL, &op));
  DONE(&op);

  OK(heddle_send(rig.near, 1, data, LARGE, NULL, NULL));
  OK(heddle_endpoint_closed(rig.near, NULL, &op));
  OK(heddle_endpoint_abort(rig.near));
  FAILS(heddle_op_finish(&op, NULL), ABORTED, "abort");
  heddle_counters counters = {.size = sizeof counters};
  OK(heddle_worker_counters(rig.worker, &counters));
  CHECK_EQUAL(counters.detached_failures, 1);
  free(data);
  free(buffer);
  rig_close(&rig);
}

TEST(every_handle_outlives_its_worker_whose_end_cancels_callbacks) {
  Rig rig = rig_open();
  Calls dropped = {0};
  Calls late = {0};
  heddle_op op = await_tag(&rig, 7);
  OK(heddle_op_then(&op, note_call, &dropped));
  op = await_tag(&rig, 8);
  heddle_context_destroy(rig.context);
  heddle_worker_destroy(rig.worker);
  rig.context = NULL;
  rig.worker = NULL;
  CHECK_EQUAL(dropped.count, 1);
  CHECK_EQUAL(dropped.outcome.code, HEDDLE_CODE_CANCELLED);
  CHECK_CONTAINS(dropped.error, "the worker was destroyed");

  FAILS(heddle_op_then(&op, note_call, &late), CANCELLED, "the worker was destroyed");
  FAILS(heddle_op_finish(&op, NULL), CANCELLED, "the worker was destroyed");
  FAILS(heddle_send(rig.near, 1, NULL, 0, NULL, &op), CANCELLED, "the worker was destroyed");
  FAILS(heddle_listener_accept(rig.listener, NULL, &op), CANCELLED, "the worker was destroyed");
  CHECK_TEXT(info_of(rig.near).provider, provider());
  rig_close(&rig);
  CHECK_EQUAL(late.count, 0);
}

typedef struct Destroyer {
  Rig* rig;
  Calls next;
  int calls_by_then;
} Destroyer;

static void destroy_the_worker(void* user, const heddle_outcome* outcome) {
  Destroyer* self = user;
  OK(outcome->code);
  heddle_worker_destroy(self->rig->worker);
  self->rig->worker = NULL;
  self->calls_by_then = self->next.count;
}

TEST(a_callback_that_destroys_the_worker_has_the_others_of_its_turn_called_before_that_returns) {
  Rig rig = rig_open();
  Destroyer destroyer = {.rig = &rig};
  heddle_op ops[2];
  for (size_t i = 0; i < COUNT(ops); ++i) {
    OK(heddle_send(rig.near, 1, NULL, 0, NULL, &ops[i]));
    OK(heddle_op_wait(&ops[i]));
  }
  OK(heddle_op_then(&ops[0], destroy_the_worker, &destroyer));
  OK(heddle_op_then(&ops[1], note_call, &destroyer.next));
  TURN_UNTIL(rig.worker, rig.worker == NULL);
  CHECK(destroyer.calls_by_then == 1 && destroyer.next.count == 1);
  CHECK_EQUAL(destroyer.next.outcome.code, HEDDLE_CODE_CANCELLED);
  rig_close(&rig);
}
