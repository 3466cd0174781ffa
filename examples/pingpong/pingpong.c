/* pingpong.cpp in C. Either can play against the other. */
#include <heddle/heddle.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { tag = 42, rounds = 1000 };

static void check(heddle_code code) {
  if (code == HEDDLE_CODE_OK) return;
  fprintf(stderr, "%s\n", heddle_last_error());
  exit(1);
}

static heddle_endpoint* accept_one(heddle_worker* worker, const char* address) {
  heddle_listener* listener;
  heddle_op op;
  heddle_outcome accepted;
  check(heddle_listener_create(worker, address, NULL, &listener));
  printf("listening at %s\n", heddle_listener_address(listener));
  fflush(stdout);
  check(heddle_listener_accept(listener, NULL, &op));
  check(heddle_op_finish(&op, &accepted));
  heddle_listener_destroy(listener);
  return accepted.endpoint;
}

static heddle_endpoint* dial(heddle_worker* worker, const char* address) {
  heddle_op op;
  heddle_outcome connected;
  check(heddle_worker_connect(worker, address, NULL, &op));
  check(heddle_op_finish(&op, &connected));
  return connected.endpoint;
}

static void receive(heddle_endpoint* peer, uint64_t* hits) {
  heddle_op op;
  check(heddle_recv(peer, tag, HEDDLE_MASK_EXACT, hits, sizeof *hits, NULL, &op));
  check(heddle_op_finish(&op, NULL));
}

int main(int argc, char** argv) {
  const char* role = argc == 3 ? argv[1] : "";
  const bool is_server = strcmp(role, "listen") == 0;
  if (!is_server && strcmp(role, "connect") != 0) {
    fputs("usage: pingpong-c listen|connect HOST:PORT\n", stderr);
    return 1;
  }

  heddle_context* context;
  heddle_worker* worker;
  check(heddle_context_create(NULL, &context));
  check(heddle_worker_create(context, NULL, &worker));
  heddle_endpoint* peer = is_server ? accept_one(worker, argv[2]) : dial(worker, argv[2]);

  heddle_op op;
  uint64_t hits = 0;
  for (int round = 0; round < rounds; ++round) {
    if (is_server) receive(peer, &hits);
    ++hits;
    check(heddle_send(peer, tag, &hits, sizeof hits, NULL, &op));
    check(heddle_op_finish(&op, NULL));
    if (!is_server) receive(peer, &hits);
  }
  check(heddle_endpoint_close(peer, NULL, &op)); /* succeeds only if all was delivered */
  check(heddle_op_finish(&op, NULL));

  heddle_endpoint_info info = {.size = sizeof info};
  check(heddle_endpoint_get_info(peer, &info));
  printf("%" PRIu64 " hits over %s\n", hits, info.provider);

  heddle_endpoint_release(peer);
  heddle_worker_destroy(worker);
  heddle_context_destroy(context);
  return 0;
}
