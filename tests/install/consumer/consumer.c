/* consumer.cpp in C. */
#include <heddle/heddle.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(heddle_code code) {
  if (code == HEDDLE_CODE_OK) return;
  fprintf(stderr, "failed: %s\n", heddle_last_error());
  exit(3);
}

int main(int argc, char** argv) {
  const char* sent = argc > 1 ? argv[1] : "";
  heddle_context* context;
  heddle_worker* worker;
  heddle_listener* listener;
  check(heddle_context_create(NULL, &context));
  check(heddle_worker_create(context, NULL, &worker));
  check(heddle_listener_create(worker, "127.0.0.1:0", NULL, &listener));

  heddle_op op;
  heddle_outcome near;
  heddle_outcome far;
  check(heddle_worker_connect(worker, heddle_listener_address(listener), NULL, &op));
  check(heddle_op_finish(&op, &near));
  check(heddle_listener_accept(listener, NULL, &op));
  check(heddle_op_finish(&op, &far));

  char arrived[256] = "";
  check(heddle_send(near.endpoint, 1, sent, strlen(sent), NULL, NULL));
  check(heddle_recv(far.endpoint, 0, HEDDLE_MASK_ANY, arrived, sizeof arrived - 1, NULL, &op));
  check(heddle_op_finish(&op, NULL));
  heddle_endpoint_info info = {.size = sizeof info};
  check(heddle_endpoint_get_info(far.endpoint, &info));
  printf("%s: %s\n", info.provider, arrived);

  heddle_endpoint_release(near.endpoint);
  heddle_endpoint_release(far.endpoint);
  heddle_listener_destroy(listener);
  heddle_worker_destroy(worker);
  heddle_context_destroy(context);
  return 0;
}
