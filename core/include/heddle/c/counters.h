/* What has been done so far. Any thread may make these calls, on a handle that is not destroyed or released meanwhile.
 * Each counter is exact, but when another thread reads them they are not one atomic snapshot. */
#ifndef HEDDLE_C_COUNTERS_H
#define HEDDLE_C_COUNTERS_H

#include "heddle/c/base.h"

typedef struct heddle_counters {
  size_t size;

  /* Posts that were accepted. Messages are tagged ones, active ones with their headers, and notifications. */
  uint64_t messages_sent;
  uint64_t bytes_sent;
  uint64_t puts; /* each piece of a list or batch counts, unless it is empty; likewise for gets */
  uint64_t bytes_put;
  uint64_t gets;
  uint64_t bytes_got;
  uint64_t atomics;

  /* Messages that have arrived or been offered, whether or not anything has taken them. */
  uint64_t messages_received;
  uint64_t bytes_received;

  uint64_t full;     /* posts that were refused with HEDDLE_CODE_FULL */
  uint64_t failures; /* operations that failed with any code but that and HEDDLE_CODE_CANCELLED */
  uint64_t timeouts; /* those failures that were HEDDLE_CODE_TIMED_OUT */

  uint64_t backlog;          /* what counts against protocol.backlog now */
  uint64_t unexpected_bytes; /* what messages and offers that are kept take now */

  /* For a worker only. */
  uint64_t detached_failures; /* failures of detached operations */
  uint64_t connections;       /* ever established */
  uint64_t lost_connections;  /* those that ended without an orderly close */
  uint64_t dropped_diallers;  /* refused, silent, or failed in their handshake */

  uint64_t rail_failures; /* lanes that were lost while their endpoint carried on; see heddle_endpoint_rails */
} heddle_counters;

HEDDLE_C_API heddle_code heddle_endpoint_counters(const heddle_endpoint* endpoint, heddle_counters* counters);
/* The sum over all its endpoints, past ones too. */
HEDDLE_C_API heddle_code heddle_worker_counters(const heddle_worker* worker, heddle_counters* counters);

/* The endpoints that are open or not yet released, oldest first. `count` is how many there are, even if `ids` has room
 * for fewer. */
HEDDLE_C_API heddle_code heddle_worker_peers(const heddle_worker* worker, heddle_endpoint_id* ids, size_t capacity,
                                             size_t* count);
/* Fails with HEDDLE_CODE_CLOSED unless it is one of those. */
HEDDLE_C_API heddle_code heddle_worker_peer_counters(const heddle_worker* worker, heddle_endpoint_id peer,
                                                     heddle_counters* counters);

/* What registration has cost a context. Transfers that are copied because they are short, and those on a provider whose
 * registrations cost nothing, such as ofi:tcp, are neither hits nor misses. */
typedef struct heddle_memory_counters {
  size_t size;
  uint64_t hits;          /* transfers that found their buffer registered */
  uint64_t misses;        /* transfers that had to register it, even if they were then copied */
  uint64_t evictions;     /* idle entries that were dropped to make room */
  uint64_t invalidations; /* entries that were dropped because their memory changed */
  uint64_t cache_entries; /* what counts against memory.cache_entries now */
  uint64_t cache_bytes;   /* what counts against memory.cache_budget now */
  uint64_t pinned_bytes;  /* the cache, pools, registered memory, regions and staging buffers */

  uint64_t device_staged_bytes; /* copied to or from device memory through pinned buffers, because no card reached it */
} heddle_memory_counters;

HEDDLE_C_API heddle_code heddle_context_memory_counters(const heddle_context* context,
                                                        heddle_memory_counters* counters);

#endif
