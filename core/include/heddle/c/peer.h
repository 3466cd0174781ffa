/* A peer is a listener's address, and the connection to it if there is one. It dials at first use, keeps dialling while
 * any operation waits, and dials again at the next use after a loss. It is used on its worker's thread.
 *
 * Operations wait for the connection in the order posted, for ever unless they have a timeout, and then go to the
 * endpoint. One that times out meanwhile names the last failure. They all fail at once for what dialling again cannot
 * mend: a malformed address or unknown host, a screen's refusal, another protocol or version, no provider in common, or
 * the worker's shutdown. Nothing is ever sent again: an operation that was given to a connection fails with it.
 */
#ifndef HEDDLE_C_PEER_H
#define HEDDLE_C_PEER_H

#include "heddle/c/active_message.h"

typedef struct heddle_peer heddle_peer;

typedef struct heddle_peer_options {
  size_t size;
  const void* greeting; /* see heddle_connect_options */
  size_t greeting_length;
  const char* from;         /* likewise */
  uint64_t dial_timeout_ns; /* for each dial, in place of connect.timeout */
  /* The pause after a failed dial doubles from the first of these (10 ms) up to the second (1 s). Each is then
   * shortened by up to half, at random. */
  uint64_t first_backoff_ns;
  uint64_t max_backoff_ns;
  size_t queue_limit; /* the most operations that may wait for the connection (4096); another gets HEDDLE_CODE_FULL */
  const void* secret; /* see heddle_connect_options */
  size_t secret_length;
} heddle_peer_options;

/* Does not dial. */
HEDDLE_C_API heddle_code heddle_peer_create(heddle_worker* worker, const char* address,
                                            const heddle_peer_options* options, heddle_peer** peer);
/* Cancels the operations that wait for a connection, and drops its reference to the endpoint. */
HEDDLE_C_API void heddle_peer_destroy(heddle_peer* peer);

/* Yields the live endpoint, once there is one. */
HEDDLE_C_API heddle_code heddle_peer_connect(heddle_peer* peer, const heddle_options* options, heddle_op* op);
/* Gives a reference to the live endpoint, or NULL if there is none. It does not dial. */
HEDDLE_C_API heddle_code heddle_peer_endpoint(const heddle_peer* peer, heddle_endpoint** endpoint);
/* Why the last dial failed, or the last connection ended, with the message in heddle_last_error. HEDDLE_CODE_OK before
 * the first of those, and while connected. */
HEDDLE_C_API heddle_code heddle_peer_last_failure(const heddle_peer* peer);
/* Valid while the peer lives. */
HEDDLE_C_API const char* heddle_peer_address(const heddle_peer* peer);

/* These are an endpoint's posts. A timeout covers the wait for the connection too. */

HEDDLE_C_API heddle_code heddle_peer_send(heddle_peer* peer, heddle_tag tag, const void* data, size_t length,
                                          const heddle_send_options* options, heddle_op* op);
HEDDLE_C_API heddle_code heddle_peer_send_active(heddle_peer* peer, heddle_handler_id id, const void* header,
                                                 size_t header_length, const void* payload, size_t length,
                                                 const heddle_send_options* options, heddle_op* op);
/* Messages that arrived before a connection ended stay receivable until the next is made. */
HEDDLE_C_API heddle_code heddle_peer_recv(heddle_peer* peer, heddle_tag tag, heddle_tag mask, void* buffer,
                                          size_t length, const heddle_options* options, heddle_op* op);
/* It does not dial for its own sake. It fails with HEDDLE_CODE_PRIOR_FAILED, once, if since the last flush a connection
 * was lost with messages that no flush had covered, or a send found the queue full, or one that had to wait failed
 * after it was detached or released. */
HEDDLE_C_API heddle_code heddle_peer_flush(heddle_peer* peer, const heddle_options* options, heddle_op* op);
/* Likewise, and closes the connection behind the operations that wait. Later ones fail with HEDDLE_CODE_CLOSED. */
HEDDLE_C_API heddle_code heddle_peer_close(heddle_peer* peer, const heddle_options* options, heddle_op* op);

#endif
