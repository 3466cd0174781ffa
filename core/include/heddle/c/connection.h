/* Listeners, and endpoints: the ends of connections. */
#ifndef HEDDLE_C_CONNECTION_H
#define HEDDLE_C_CONNECTION_H

#include "heddle/c/operation.h"

#define HEDDLE_MAX_GREETING 4096

/* A client that is connecting. It and its strings are valid during the call that is given it. */
typedef struct heddle_dialler {
  size_t size;
  const char* address;
  const char* greeting; /* any bytes, followed by a zero byte that is not counted */
  size_t greeting_length;
} heddle_dialler;

/* Both functions run inside progress, and must not call Heddle. What they return is copied at once. */
typedef struct heddle_listen_options {
  size_t size;
  /* Returns NULL to admit the dialler, or a reason to refuse it, which is sent to the dialler. */
  const char* (*screen)(void* user, const heddle_dialler* dialler);
  /* Then chooses the worker that takes the connection, for heddle_worker_accept. NULL keeps it here. */
  const heddle_mailbox* (*assign)(void* user, const heddle_dialler* dialler);
  void* user;         /* must stay valid until the listener is destroyed */
  const void* secret; /* what diallers must prove, in place of security.secret: 16 to 4096 bytes of any value */
  size_t secret_length;
} heddle_listen_options;

/* `address` is "HOST:PORT". HOST is a name, an IPv4 address, an IPv6 address in brackets, an interface, or empty for
 * every interface. Port 0 picks a free one. Handshakes run during progress, whether or not an accept is posted.
 * At most listen.pending connections wait to be accepted. A worker that has handlers need not accept at all: until the
 * first accept there is no such limit. */
HEDDLE_C_API heddle_code heddle_listener_create(heddle_worker* worker, const char* address,
                                                const heddle_listen_options* options, heddle_listener** listener);
/* Drops the connections that were not yet accepted. */
HEDDLE_C_API void heddle_listener_destroy(heddle_listener* listener);

/* An address to dial, with the real port. It names this host if the listener is bound to every interface. Valid while
 * the listener lives. */
HEDDLE_C_API const char* heddle_listener_address(const heddle_listener* listener);
HEDDLE_C_API uint16_t heddle_listener_port(const heddle_listener* listener);

/* Yields the next connection. */
HEDDLE_C_API heddle_code heddle_listener_accept(heddle_listener* listener, const heddle_options* options,
                                                heddle_op* op);
/* Yields the next connection that a listener has assigned to this worker. */
HEDDLE_C_API heddle_code heddle_worker_accept(heddle_worker* worker, const heddle_options* options, heddle_op* op);

typedef struct heddle_connect_options {
  size_t size;
  uint64_t timeout_ns;  /* in place of connect.timeout */
  const void* greeting; /* up to HEDDLE_MAX_GREETING bytes for the listener, which may refuse the connection by them */
  size_t greeting_length;
  const char* from;   /* the local address or interface to dial from */
  const void* secret; /* what both sides must prove, in place of security.secret: 16 to 4096 bytes of any value */
  size_t secret_length;
} heddle_connect_options;

/* Dials a listener, agrees on a provider, and yields the connection. It does not block, even for a name. */
HEDDLE_C_API heddle_code heddle_worker_connect(heddle_worker* worker, const char* address,
                                               const heddle_connect_options* options, heddle_op* op);

/* An endpoint is reference-counted, and its pointer stays the same while you hold a reference. This adds a reference,
 * and returns `endpoint`. */
HEDDLE_C_API heddle_endpoint* heddle_endpoint_retain(heddle_endpoint* endpoint);
/* When the last is released, the connection closes in the background. */
HEDDLE_C_API void heddle_endpoint_release(heddle_endpoint* endpoint);
/* A reference to the endpoint with that id, such as a message's sender. Fails with HEDDLE_CODE_CLOSED if the worker has
 * none, as after its last release. */
HEDDLE_C_API heddle_code heddle_worker_endpoint(heddle_worker* worker, heddle_endpoint_id id,
                                                heddle_endpoint** endpoint);

HEDDLE_C_API heddle_endpoint_id heddle_endpoint_get_id(const heddle_endpoint* endpoint);
/* A pointer for your own use. It is NULL at first, and is forgotten with the last reference. */
HEDDLE_C_API void* heddle_endpoint_get_user(const heddle_endpoint* endpoint);
HEDDLE_C_API heddle_code heddle_endpoint_set_user(heddle_endpoint* endpoint, void* user);

/* What a connection runs on, and the sizes at which it changes protocol. */
typedef struct heddle_endpoint_info {
  size_t size;
  const char* provider; /* such as "verbs" or "ofi:tcp" */
  const char* path;     /* the provider's data path on this side, such as "mlx5" or "rdm" */
  const char* device;
  const char* peer_address; /* the far end of the control socket */
  const char* peer_host;    /* the peer's host name, as the peer gives it */
  const char* greeting;     /* the dialler's, on both sides, followed by a zero byte that is not counted */
  size_t greeting_length;
  uint64_t flags;               /* HEDDLE_ENDPOINT_* */
  size_t inline_limit;          /* a send of up to this size is inlined in the device's work request */
  size_t inline_put_limit;      /* likewise for a put */
  size_t rendezvous_threshold;  /* a send of this size or more waits for its receive */
  size_t fragment_size;         /* data that is copied moves in pieces of this size; a longer list waits too */
  size_t copy_limit;            /* up to this size, a buffer is copied rather than registered */
  size_t transfer_limit;        /* registered memory moves in pieces of this size */
  const heddle_detail* details; /* what the provider uses for this connection, such as the MTU that was agreed */
  size_t detail_count;
} heddle_endpoint_info;
enum {
  HEDDLE_ENDPOINT_EMULATED = 1 << 0,  /* software stands in for a card on either side, so timings mean nothing */
  HEDDLE_ENDPOINT_ONE_SIDED = 1 << 1, /* put and get are the provider's own; otherwise messages carry them */
  /* The provider can abort this one connection. Otherwise, after a failure, operations may end only when the peer
   * answers or dies. */
  HEDDLE_ENDPOINT_ABORTABLE = 1 << 2,
  HEDDLE_ENDPOINT_TARGET_FREE = 1 << 3,    /* put, get and flush end even if the peer makes no progress */
  HEDDLE_ENDPOINT_REVOCABLE = 1 << 4,      /* never set: revoking a region always asks the peer */
  HEDDLE_ENDPOINT_CAN_SLEEP = 1 << 5,      /* the provider wakes its worker, which otherwise wakes every 200 us */
  HEDDLE_ENDPOINT_DEVICE_ATOMICS = 1 << 6, /* both sides' devices have atomics */
  HEDDLE_ENDPOINT_AUTHENTICATED = 1 << 7,  /* both sides have proved the secret */
  HEDDLE_ENDPOINT_ENCRYPTED = 1 << 8       /* all their data is encrypted, which only tcp does */
};

/* Its strings and details are valid while you hold a reference. The detail "rails" is how many were in use at the call.
 */
HEDDLE_C_API heddle_code heddle_endpoint_get_info(heddle_endpoint* endpoint, heddle_endpoint_info* info);

/* One port or interface that an endpoint uses, or has used. */
typedef struct heddle_rail_info {
  size_t size;
  const char* device;      /* such as "mlx5_1/1" or "eth2" */
  const char* peer_device; /* the one that it is paired with, or was last; empty if that is not known */
  uint64_t lanes;          /* its open queue pairs or sockets; 0 while it is out of use */
  uint64_t striped_bytes;  /* of the large transfers that this side has spread; a long send counts at its receiver */
  uint64_t failures;       /* lanes that were lost */
} heddle_rail_info;

/* The rail and its strings are valid during the call. */
typedef void (*heddle_rail_fn)(void* user, const heddle_rail_info* rail);

/* Visits the rails that it has used so far, the first one first. */
HEDDLE_C_API heddle_code heddle_endpoint_rails(const heddle_endpoint* endpoint, heddle_rail_fn visit, void* user);

/* Ends when every earlier operation that goes out on this endpoint has arrived or failed. If one has failed that was
 * detached, or released unread, this ends with HEDDLE_CODE_PRIOR_FAILED. So does every later flush, until the status of
 * one has been read, or given to a callback. Its own timeout or cancel aborts nothing. */
HEDDLE_C_API heddle_code heddle_endpoint_flush(heddle_endpoint* endpoint, const heddle_options* options, heddle_op* op);

/* Ends when the backlog has room again, after HEDDLE_CODE_FULL. */
HEDDLE_C_API heddle_code heddle_endpoint_writable(heddle_endpoint* endpoint, const heddle_options* options,
                                                  heddle_op* op);

/* Refuses new posts on both sides, lets earlier ones finish, and succeeds only if all of them were delivered. It needs
 * the peer's progress, and aborts at its timeout or, without one, after close.timeout without progress. Messages that
 * have arrived stay receivable, and the endpoint must still be released. If an operation has failed and its status was
 * never read, it ends with HEDDLE_CODE_PRIOR_FAILED; so does the peer's close, unless a handle still holds that
 * failure. */
HEDDLE_C_API heddle_code heddle_endpoint_close(heddle_endpoint* endpoint, const heddle_options* options, heddle_op* op);

/* Drops the connection now. Its operations end with HEDDLE_CODE_ABORTED, each once its buffer is safe. */
HEDDLE_C_API heddle_code heddle_endpoint_abort(heddle_endpoint* endpoint);

/* Ends when the connection has: successfully after an orderly close, and otherwise with the cause. If the connection
 * has already failed, this call returns the cause. By then its operations have ended. */
HEDDLE_C_API heddle_code heddle_endpoint_closed(heddle_endpoint* endpoint, const heddle_options* options,
                                                heddle_op* op);

#endif
