/* Calls: a client sends bytes to a method of a service, and gets bytes or a failure back. A service, its calls and a
 * client are used on their worker's thread. See docs/calls.md.
 */
#ifndef HEDDLE_C_RPC_H
#define HEDDLE_C_RPC_H

#include "heddle/c/connection.h"
#include "heddle/c/peer.h"
#include "heddle/c/region.h"

typedef struct heddle_service heddle_service;
typedef struct heddle_call heddle_call;
typedef struct heddle_client heddle_client;
typedef struct heddle_metrics heddle_metrics;

/* A worker that has had a service or a client must leave the handlers with these ids alone. */
#define HEDDLE_FIRST_RESERVED_HANDLER 1020
#define HEDDLE_LAST_RESERVED_HANDLER 1023

/* The most buffers that one call lends. */
#define HEDDLE_MAX_LENT 64

/* The server's side. */

typedef struct heddle_service_options {
  size_t size;
  const char* name; /* its label in metrics ("default") */
  /* The most calls that it holds (8192): from their arrival until they are released and their answers taken. No client
   * gets more than stays free for the others, so one alone gets half. Further calls fail with HEDDLE_CODE_OVERLOADED.
   */
  size_t max_calls;
  /* Likewise for the bytes of their requests and replies (1 GiB). Lent buffers do not count. */
  size_t max_bytes;
} heddle_service_options;

HEDDLE_C_API heddle_code heddle_service_create(heddle_worker* worker, const heddle_service_options* options,
                                               heddle_service** service);
/* Cancels the calls that it holds, which must still be released, and lets go of its connections. A handler must not
 * destroy its own service. */
HEDDLE_C_API void heddle_service_destroy(heddle_service* service);

/* Runs like a callback: it may post, but not wait. It is given a reference to the call, and must release that, now or
 * later. Keeping a call delays no other. */
typedef void (*heddle_call_fn)(void* user, heddle_call* call);

/* Sets the handler of a method that has none. `user` must stay valid until the service is destroyed. */
HEDDLE_C_API heddle_code heddle_service_handle(heddle_service* service, const char* method, heddle_call_fn handler,
                                               void* user);

/* Listens as heddle_listener_create does, and serves whoever connects. Unless `bound` is NULL, it is given the address
 * to dial, with the real port, which is valid while the service lives. */
HEDDLE_C_API heddle_code heddle_service_listen(heddle_service* service, const char* address,
                                               const heddle_listen_options* options, const char** bound);
/* Serves the connections that any listener assigns to this worker. */
HEDDLE_C_API heddle_code heddle_service_serve_assigned(heddle_service* service);
/* Serves a connection of this worker that you have accepted or dialled, and may go on using or release. */
HEDDLE_C_API heddle_code heddle_service_serve(heddle_service* service, const heddle_endpoint* client);

/* Stops listening, and refuses new calls with HEDDLE_CODE_UNAVAILABLE. Ends when the calls that it holds have been
 * answered, and each client has taken its last messages or had a second to. After a timeout or cancel it goes on
 * draining. */
HEDDLE_C_API heddle_code heddle_service_drain(heddle_service* service, const heddle_options* options, heddle_op* op);

/* A call is reference-counted. This adds a reference, and returns `call`. */
HEDDLE_C_API heddle_call* heddle_call_retain(heddle_call* call);
/* If the last is released before there is an answer, the call fails. */
HEDDLE_C_API void heddle_call_release(heddle_call* call);

/* Aligned to 16 bytes, and valid while you hold a reference. */
HEDDLE_C_API const void* heddle_call_request(const heddle_call* call);
HEDDLE_C_API size_t heddle_call_request_length(const heddle_call* call);
/* Gives a reference to the connection that it came by, or NULL once that has ended. */
HEDDLE_C_API heddle_code heddle_call_client(const heddle_call* call, heddle_endpoint** endpoint);

/* Only the first answer counts. It leaves once the call's reads and writes have ended. None releases the call. */

/* Answers with a copy of `data`. */
HEDDLE_C_API heddle_code heddle_call_reply(heddle_call* call, const void* data, size_t length);
/* Likewise without the copy. `data` must stay valid and unchanged until `done(user)` is called. That happens exactly
 * once, possibly within this call, unless this call fails. */
HEDDLE_C_API heddle_code heddle_call_reply_in_place(heddle_call* call, const void* data, size_t length,
                                                    void (*done)(void* user), void* user);
/* Answers with HEDDLE_CODE_HANDLER_FAILED, and the first 1,024 bytes of this text. */
HEDDLE_C_API heddle_code heddle_call_fail(heddle_call* call, const char* why);

/* How many buffers the client has lent, and the length of one: 0 if there is no such buffer. */
HEDDLE_C_API size_t heddle_call_lent_count(const heddle_call* call);
HEDDLE_C_API size_t heddle_call_lent_length(const heddle_call* call, size_t index);
/* Fills `buffer` from `offset` within a lent buffer. Ends with HEDDLE_CODE_ACCESS_DENIED if there is no such buffer,
 * range or right; as heddle_call_status does once the call is given up; and after the answer. */
HEDDLE_C_API heddle_code heddle_call_read(heddle_call* call, size_t index, void* buffer, size_t length, uint64_t offset,
                                          heddle_op* op);
/* Likewise, writes `data` there. Ends when `data` is reusable. The client sees it by the time it has the answer. */
HEDDLE_C_API heddle_code heddle_call_write(heddle_call* call, size_t index, const void* data, size_t length,
                                           uint64_t offset, heddle_op* op);

/* When the client stops waiting, by this host's CLOCK_MONOTONIC. 0 if it has set no timeout. */
HEDDLE_C_API uint64_t heddle_call_deadline_ns(const heddle_call* call);
/* The time until then, as a `timeout_ns` for what the handler does: at least 1, or 0 if there is no deadline. */
HEDDLE_C_API uint64_t heddle_call_time_left_ns(const heddle_call* call);
/* HEDDLE_CODE_OK, unless the call was given up before its answer: then HEDDLE_CODE_CANCELLED, HEDDLE_CODE_TIMED_OUT, or
 * how its connection ended. Its reads and writes are then cancelled, and an answer is ignored. */
HEDDLE_C_API heddle_code heddle_call_status(const heddle_call* call);
/* Succeeds when that happens. Fails with HEDDLE_CODE_CLOSED if the call is answered first. */
HEDDLE_C_API heddle_code heddle_call_cancelled(heddle_call* call, heddle_op* op);

/* The client's side. */

typedef struct heddle_client_options {
  size_t size;
  const char* name; /* its label in metrics ("default") */
  size_t max_calls; /* the most that have not ended (4096, up to 65536); further ones get HEDDLE_CODE_OVERLOADED */
  size_t max_reply; /* the longest reply that it allocates memory for (1 GiB) */
} heddle_client_options;

/* It dials at the first call, and again after a loss, with backoff, for as long as calls are waiting. */
HEDDLE_C_API heddle_code heddle_client_create(heddle_worker* worker, const char* address,
                                              const heddle_client_options* options, const heddle_peer_options* dialling,
                                              heddle_client** client);
/* Uses a connection of this worker whose other end is given to heddle_service_serve. It never reconnects. */
HEDDLE_C_API heddle_code heddle_client_create_on(heddle_worker* worker, const heddle_endpoint* server,
                                                 const heddle_client_options* options, heddle_client** client);
/* Cancels its calls, and waits until their buffers are safe. */
HEDDLE_C_API void heddle_client_destroy(heddle_client* client);

/* Dials now, and ends when the service has answered. Calls need not wait for it. */
HEDDLE_C_API heddle_code heddle_client_connect(heddle_client* client, const heddle_options* options, heddle_op* op);
/* Gives a reference to the connection that calls take now, or NULL if there is none. */
HEDDLE_C_API heddle_code heddle_client_endpoint(const heddle_client* client, heddle_endpoint** endpoint);

/* A method's name, in the form that calls carry. A plain value, which owns nothing: make it once, and copy it freely.
 */
typedef struct heddle_method {
  uint64_t opaque[6];
} heddle_method;

/* A buffer that a call lends to its handler: any host memory or known device memory, of any size. */
typedef struct heddle_lent {
  void* data;
  size_t length;
  heddle_rights rights; /* what the handler may do */
} heddle_lent;

typedef struct heddle_call_options {
  size_t size;
  uint64_t timeout_ns; /* covers the wait for a connection too; the handler sees it as its deadline */
  const heddle_lent* lent;
  size_t lent_count;
  uint64_t flags; /* HEDDLE_CALL_ALLOCATE_REPLY */
} heddle_call_options;
enum {
  /* For a reply of unknown length: pass no buffer, and the outcome has a `reply`. */
  HEDDLE_CALL_ALLOCATE_REPLY = 1 << 0
};

/* Runs the method's handler at most once, and yields the length of its reply. One that is longer than `capacity` fills
 * `reply`, and ends the call with HEDDLE_CODE_TRUNCATED. The request, lent buffers and `reply` belong to the call until
 * it ends, and are yours again however it ends.
 *
 * A timeout or cancel ends only this call, and tells its handler. One that times out before it could be sent ends with
 * HEDDLE_CODE_UNAVAILABLE. */
HEDDLE_C_API heddle_code heddle_client_call(heddle_client* client, const heddle_method* method, const void* request,
                                            size_t length, void* reply, size_t capacity,
                                            const heddle_call_options* options, heddle_op* op);

/* A new handle of the figures, which may outlive the service or client. */
HEDDLE_C_API heddle_code heddle_service_metrics(const heddle_service* service, heddle_metrics** metrics);
HEDDLE_C_API heddle_code heddle_client_metrics(const heddle_client* client, heddle_metrics** metrics);

/* Any thread may make the calls below. */

/* The name may be any text. */
HEDDLE_C_API heddle_code heddle_method_named(const char* name, heddle_method* method);

/* False if a call that ended with this code has certainly not reached a handler, and never will, so that it is safe to
 * repeat. */
HEDDLE_C_API bool heddle_may_have_run(heddle_code code);

/* Aligned to 8 bytes, and valid until the reply is destroyed. */
HEDDLE_C_API const void* heddle_reply_data(const heddle_reply* reply);
HEDDLE_C_API size_t heddle_reply_length(const heddle_reply* reply);
HEDDLE_C_API void heddle_reply_destroy(heddle_reply* reply);

/* What a service or a client holds now, and has done so far. */
typedef struct heddle_call_counters {
  size_t size;
  uint64_t succeeded;
  uint64_t failed; /* in any way that has no counter of its own */
  uint64_t timed_out;
  uint64_t cancelled;
  uint64_t unavailable;
  uint64_t overloaded;
  uint64_t unknown_method;
  uint64_t calls;            /* what counts against max_calls now */
  uint64_t bytes;            /* what counts against a service's max_bytes now */
  uint64_t open_connections; /* now */
  uint64_t connections;      /* ever */
} heddle_call_counters;

HEDDLE_C_API heddle_code heddle_metrics_counters(const heddle_metrics* metrics, heddle_call_counters* counters);
HEDDLE_C_API void heddle_metrics_destroy(heddle_metrics* metrics);

/* Counters, and a latency histogram for each method, in Prometheus's text format, for the host to serve. Services with
 * the same name are added together, and so are clients. Give the text to free(). */
HEDDLE_C_API heddle_code heddle_prometheus_text(heddle_metrics* const* sources, size_t count, char** text);

#endif
