/* A worker owns connections and their queues, and makes progress on them. It takes no locks: other threads reach it
 * through its mailbox. */
#ifndef HEDDLE_C_WORKER_H
#define HEDDLE_C_WORKER_H

#include "heddle/c/operation.h"

typedef struct heddle_worker_options {
  size_t size;
  const char* device; /* in place of the provider's own `device` setting */
} heddle_worker_options;

/* Any thread may call it. Providers are opened when a connection first needs them. */
HEDDLE_C_API heddle_code heddle_worker_create(const heddle_context* context, const heddle_worker_options* options,
                                              heddle_worker** worker);
/* Aborts its connections and ends their operations: shut it down first to be sure of delivery. The callbacks and jobs
 * that are left are called with HEDDLE_CODE_CANCELLED, and must not use the worker itself. Other handles must still be
 * destroyed or released. */
HEDDLE_C_API void heddle_worker_destroy(heddle_worker* worker);

/* Stops listening and dialling, closes every endpoint with these options, and then ends the receives that are left. It
 * ends after all their callbacks have run, and succeeds only if each close did. */
HEDDLE_C_API heddle_code heddle_worker_shutdown(heddle_worker* worker, const heddle_options* options, heddle_op* op);

/* Succeeds once the delay has passed. A worker that is busy may see that up to one clock tick (1 to 10 ms) late. */
HEDDLE_C_API heddle_code heddle_worker_timer(heddle_worker* worker, uint64_t delay_ns, heddle_op* op);

/* Does the work that is ready, runs handlers, callbacks and jobs, and returns how many things happened. Never blocks.
 * Inside a callback it does nothing. */
HEDDLE_C_API size_t heddle_worker_progress(heddle_worker* worker);
/* Likewise, but runs at most `max_events` handlers, as many callbacks and as many jobs, and takes at most that many
 * events, or 8 if that is more, from each provider. */
HEDDLE_C_API size_t heddle_worker_progress_some(heddle_worker* worker, size_t max_events);

/* Makes progress until something has happened, spinning briefly and then sleeping. Inside a callback it gives
 * HEDDLE_CODE_WOULD_DEADLOCK instead. A signal ends the sleep at once. For one that came before the sleep, or went to
 * another thread, it also returns with nothing done: after 10 ms, and then every second. */
HEDDLE_C_API heddle_code heddle_worker_wait(heddle_worker* worker);
/* Likewise, but apart from a signal it returns with nothing done only after that long, and then gives
 * HEDDLE_CODE_PENDING. With 0 it makes progress once. */
HEDDLE_C_API heddle_code heddle_worker_wait_for(heddle_worker* worker, uint64_t limit_ns);

/* For the host's event loop, which must only wait for it to be readable. The worker owns it, and it is the same each
 * time. It is -1 after a failure. */
HEDDLE_C_API heddle_code heddle_worker_descriptor(heddle_worker* worker, int* descriptor);
/* Whether it is safe to sleep on the worker's descriptor. Ask for the descriptor first. It then turns readable when
 * there is something to do. Either way, make progress next. */
HEDDLE_C_API bool heddle_worker_arm(heddle_worker* worker);

/* Any thread may make the calls below. */

/* A new handle of the worker's mailbox. */
HEDDLE_C_API heddle_code heddle_mailbox_create(const heddle_worker* worker, heddle_mailbox** mailbox);
/* Jobs that were posted through it still run. */
HEDDLE_C_API void heddle_mailbox_destroy(heddle_mailbox* mailbox);

/* With HEDDLE_CODE_OK, it runs like a callback. With HEDDLE_CODE_CANCELLED the worker was destroyed first, and it runs
 * only so that `user` can be freed: on the thread that destroys the worker, or on one that posts meanwhile. */
typedef void (*heddle_job_fn)(void* user, heddle_code code);

/* Has `job` called exactly once, and wakes the worker if it sleeps. It takes no lock and allocates nothing. Jobs from
 * one thread run in order. It fails with HEDDLE_CODE_FULL while worker.mailbox jobs wait, and with
 * HEDDLE_CODE_CANCELLED once the worker is gone. The job is then not called. */
HEDDLE_C_API heddle_code heddle_mailbox_post(const heddle_mailbox* mailbox, heddle_job_fn job, void* user);

#endif
