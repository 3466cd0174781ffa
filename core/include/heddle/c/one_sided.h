/* Puts, gets and atomics, each at an offset within a key's range. Those that are under way are unordered, among
 * themselves and against messages that are not marked HEDDLE_SEND_AFTER_PRIOR. A message that is posted after a put has
 * succeeded arrives after it. A range or right that the key lacks fails the post, with HEDDLE_CODE_ACCESS_DENIED. */
#ifndef HEDDLE_C_ONE_SIDED_H
#define HEDDLE_C_ONE_SIDED_H

#include "heddle/c/message.h"
#include "heddle/c/region.h"

typedef struct heddle_put_options {
  size_t size;
  uint64_t timeout_ns; /* see heddle_options */
  uint64_t flags;      /* HEDDLE_PUT_NOTIFY */
  heddle_tag notify;   /* must be 0 without that flag */
} heddle_put_options;
enum {
  /* Follows the put with an empty message that has the tag `notify` and is marked HEDDLE_SEND_AFTER_PRIOR, in the same
   * operation. If an earlier transfer has failed, the put may or may not be made. */
  HEDDLE_PUT_NOTIFY = 1 << 0
};

/* Ends when `data` is reusable. Use heddle_endpoint_flush to wait for arrival. */
HEDDLE_C_API heddle_code heddle_put(heddle_endpoint* endpoint, const void* data, size_t length, const heddle_key* key,
                                    uint64_t offset, const heddle_put_options* options, heddle_op* op);
HEDDLE_C_API heddle_code heddle_putv(heddle_endpoint* endpoint, const struct iovec* list, size_t count,
                                     const heddle_key* key, uint64_t offset, const heddle_put_options* options,
                                     heddle_op* op);

/* Ends when `buffer` is filled. */
HEDDLE_C_API heddle_code heddle_get(heddle_endpoint* endpoint, void* buffer, size_t length, const heddle_key* key,
                                    uint64_t offset, const heddle_options* options, heddle_op* op);
HEDDLE_C_API heddle_code heddle_getv(heddle_endpoint* endpoint, const struct iovec* list, size_t count,
                                     const heddle_key* key, uint64_t offset, const heddle_options* options,
                                     heddle_op* op);

/* One transfer of a batch. */
typedef struct heddle_put_item {
  const void* data;
  size_t length;
  const heddle_key* key;
  uint64_t offset;
} heddle_put_item;
typedef struct heddle_get_item {
  void* data;
  size_t length;
  const heddle_key* key;
  uint64_t offset;
} heddle_get_item;

/* Many transfers, to any of the peer's regions, as one operation. The items and their keys are copied. If a key lacks a
 * range or right, none is made. After any other failure, some may have been. */
HEDDLE_C_API heddle_code heddle_put_batch(heddle_endpoint* endpoint, const heddle_put_item* items, size_t count,
                                          const heddle_put_options* options, heddle_op* op);
HEDDLE_C_API heddle_code heddle_get_batch(heddle_endpoint* endpoint, const heddle_get_item* items, size_t count,
                                          const heddle_options* options, heddle_op* op);

/* These change the 64-bit word at `offset`, which must be aligned in the owner's memory, and yield its old value. The
 * key must have both rights. After a failure the word may or may not have changed. */
HEDDLE_C_API heddle_code heddle_fetch_add(heddle_endpoint* endpoint, const heddle_key* key, uint64_t offset,
                                          uint64_t addend, const heddle_options* options, heddle_op* op);
HEDDLE_C_API heddle_code heddle_swap(heddle_endpoint* endpoint, const heddle_key* key, uint64_t offset, uint64_t value,
                                     const heddle_options* options, heddle_op* op);
HEDDLE_C_API heddle_code heddle_compare_swap(heddle_endpoint* endpoint, const heddle_key* key, uint64_t offset,
                                             uint64_t expected, uint64_t value, const heddle_options* options,
                                             heddle_op* op);

#endif
