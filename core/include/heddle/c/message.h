/* Tagged messages. A buffer may be host or known device memory, of any size and alignment, and may be NULL if its
 * length is 0. A list stands for the concatenation of its buffers. The list itself is copied. */
#ifndef HEDDLE_C_MESSAGE_H
#define HEDDLE_C_MESSAGE_H

#include <sys/uio.h>

#include "heddle/c/operation.h"

/* The most pieces in a list or batch. With up to 64, nothing is allocated. */
#define HEDDLE_MAX_PIECES 1048576

/* A receive or probe selects the messages whose tag equals its own in the bits that are set in its mask. */
#define HEDDLE_MASK_EXACT UINT64_MAX
#define HEDDLE_MASK_ANY UINT64_C(0)

typedef struct heddle_send_options {
  size_t size;
  uint64_t timeout_ns; /* see heddle_options */
  uint64_t flags;      /* HEDDLE_SEND_AFTER_PRIOR */
  uint64_t immediate;  /* for a tagged message: up to 32 bits that its receiver finds beside the tag */
} heddle_send_options;
enum {
  /* The peer sees the message only once this endpoint's earlier puts, gets and atomics are done. If one of those has
   * failed since the last flush, it is never seen, and fails with HEDDLE_CODE_PRIOR_FAILED. A post that failed at once
   * counts too, unless that was with HEDDLE_CODE_FULL. */
  HEDDLE_SEND_AFTER_PRIOR = 1 << 0
};

/* Ends when `data` is reusable, which may be only once the peer has posted the matching receive. Messages match in the
 * order sent. */
HEDDLE_C_API heddle_code heddle_send(heddle_endpoint* endpoint, heddle_tag tag, const void* data, size_t length,
                                     const heddle_send_options* options, heddle_op* op);
HEDDLE_C_API heddle_code heddle_sendv(heddle_endpoint* endpoint, heddle_tag tag, const struct iovec* list, size_t count,
                                      const heddle_send_options* options, heddle_op* op);

/* Receives from this peer only, and yields the tag, length and sender. Fails if the endpoint dies with no such message
 * left. */
HEDDLE_C_API heddle_code heddle_recv(heddle_endpoint* endpoint, heddle_tag tag, heddle_tag mask, void* buffer,
                                     size_t length, const heddle_options* options, heddle_op* op);
HEDDLE_C_API heddle_code heddle_recvv(heddle_endpoint* endpoint, heddle_tag tag, heddle_tag mask,
                                      const struct iovec* list, size_t count, const heddle_options* options,
                                      heddle_op* op);
/* Like a receive, but the message stays for the next receive. It ends at once if a matching message has arrived. */
HEDDLE_C_API heddle_code heddle_probe(heddle_endpoint* endpoint, heddle_tag tag, heddle_tag mask,
                                      const heddle_options* options, heddle_op* op);
/* Like a receive with no buffer yet: it yields the message, which no other receive can then match, with its tag, length
 * and sender. Take it with heddle_message_recv. Releasing it without that discards it. */
HEDDLE_C_API heddle_code heddle_claim(heddle_endpoint* endpoint, heddle_tag tag, heddle_tag mask,
                                      const heddle_options* options, heddle_op* op);

/* Likewise from any peer. These stay posted when peers die, but a receive fails, naming the sender, if it matches a
 * large message whose connection is lost. */
HEDDLE_C_API heddle_code heddle_worker_recv(heddle_worker* worker, heddle_tag tag, heddle_tag mask, void* buffer,
                                            size_t length, const heddle_options* options, heddle_op* op);
HEDDLE_C_API heddle_code heddle_worker_recvv(heddle_worker* worker, heddle_tag tag, heddle_tag mask,
                                             const struct iovec* list, size_t count, const heddle_options* options,
                                             heddle_op* op);
HEDDLE_C_API heddle_code heddle_worker_probe(heddle_worker* worker, heddle_tag tag, heddle_tag mask,
                                             const heddle_options* options, heddle_op* op);
HEDDLE_C_API heddle_code heddle_worker_claim(heddle_worker* worker, heddle_tag tag, heddle_tag mask,
                                             const heddle_options* options, heddle_op* op);

#endif
