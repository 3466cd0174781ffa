/* What the tests share: a worker that is connected to itself, so that waiting for one side drives the other too. */
#ifndef HEDDLE_TESTS_C_RIG_H
#define HEDDLE_TESTS_C_RIG_H

#include "check.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MILLISECOND UINT64_C(1000000)
/* Only a broken library makes a test wait this long. */
#define PATIENCE (60000 * MILLISECOND)
/* A message of this size waits for its receive on every provider. */
#define LARGE ((size_t)1 << 20)

typedef struct Rig {
  heddle_context* context;
  heddle_worker* worker;
  heddle_listener* listener;
  heddle_endpoint* near; /* the dialler's end */
  heddle_endpoint* far;
} Rig;

/* What HEDDLE_PROVIDER names. */
const char* provider(void);
bool provider_is(const char* name);

/* With one setting changed, unless `key` is NULL. */
heddle_context* context_with(const char* key, const char* value);
Rig rig_with(const char* key, const char* value);
Rig rig_open(void);
/* Any of its handles may have been given up and set to NULL. */
void rig_close(Rig* rig);

/* Finishes the operation, which must succeed. */
#define DONE(op) finish_at(__FILE__, __LINE__, op)
heddle_outcome finish_at(const char* file, int line, heddle_op* op);

#define TURN_UNTIL(worker, condition) \
  while (!(condition)) OK(heddle_worker_wait_for(worker, PATIENCE))

/* For heddle_op_then, with a `Calls` for `user`. */
typedef struct Calls {
  int count;
  heddle_outcome outcome;
  char error[256];
} Calls;
void note_call(void* user, const heddle_outcome* outcome);

/* Bytes that depend on the seed and on their place. Free them. */
unsigned char* pattern(size_t length, unsigned seed);
bool has_pattern(const void* data, size_t length, unsigned seed);

heddle_endpoint_info info_of(heddle_endpoint* endpoint);
heddle_counters counters_of(const heddle_endpoint* endpoint);
/* NULL if there is none. */
const char* detail_named(const heddle_detail* details, size_t count, const char* name);

/* The other process of a test: it dials, and then makes progress until it is killed or its connection ends. */
int run_doomed_peer(const char* address);

#endif
