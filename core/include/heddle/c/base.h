/* Handles, status codes, and the rules that every call of the C API follows.
 *
 * Failure. A call that can fail returns a heddle_code, and leaves its message for heddle_last_error. A handle, key or
 * operation that it was to give is then NULL or zero. A NULL where something is needed is HEDDLE_CODE_INVALID_ARGUMENT.
 * A call that returns a plain value then returns 0, false or NULL, with the same message. Destroying or
 * releasing NULL does nothing.
 *
 * Structs that start with `size` may grow. Set it to the struct's sizeof, and all that you do not use to zero, which
 * always means the default. NULL stands for options that are all zero. The library takes an older, shorter struct as
 * if the rest were zero. It refuses options that have a field or flag which it does not know, unless that is zero.
 * Where it fills a struct, it zeroes what it does not know, and lowers `size` to what it does.
 *
 * Ownership. Strings, options, keys and lists are copied during the call. A handle that a call gives is yours to
 * destroy or release, once. Any handle may outlive what it was made from.
 *
 * Threads. A worker, and its listeners, endpoints, messages, regions and operations, are used by one thread at a time.
 * Calls that any thread may make are marked. A function that Heddle calls must return: it may not longjmp,
 * or end its thread. Nor may a thread be cancelled inside a call.
 */
#ifndef HEDDLE_C_BASE_H
#define HEDDLE_C_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Calls take no detour through the procedure linkage table. For lazy binding, define this as empty. */
#ifndef HEDDLE_C_NO_PLT
#if defined(__GNUC__) && __GNUC__ >= 6 && !defined(__clang__)
#define HEDDLE_C_NO_PLT __attribute__((noplt))
#else
#define HEDDLE_C_NO_PLT
#endif
#endif

#ifdef __cplusplus
#define HEDDLE_C_API extern "C" __attribute__((visibility("default"))) HEDDLE_C_NO_PLT
#else
#define HEDDLE_C_API extern __attribute__((visibility("default"))) HEDDLE_C_NO_PLT
#endif

typedef struct heddle_settings heddle_settings;
typedef struct heddle_context heddle_context;
typedef struct heddle_memory heddle_memory;
typedef struct heddle_worker heddle_worker;
typedef struct heddle_mailbox heddle_mailbox;
typedef struct heddle_listener heddle_listener;
typedef struct heddle_endpoint heddle_endpoint;
typedef struct heddle_message heddle_message;
typedef struct heddle_region heddle_region;
typedef struct heddle_reply heddle_reply;

/* Why something failed. The numbers are those of heddle::Code. They are stable, and more may be added. */
typedef int heddle_code;
enum {
  HEDDLE_CODE_OK = 0,
  HEDDLE_CODE_PENDING = 1,               /* the operation has not ended yet; not an error */
  HEDDLE_CODE_CANCELLED = 2,             /* cancelled, or its worker or listener was destroyed */
  HEDDLE_CODE_TIMED_OUT = 3,             /* a deadline expired */
  HEDDLE_CODE_FULL = 4,                  /* not accepted: the endpoint's backlog, or the mailbox, is full */
  HEDDLE_CODE_TRUNCATED = 5,             /* the message was longer than the receive buffer */
  HEDDLE_CODE_CLOSED = 6,                /* the endpoint was closed in good order, by either side */
  HEDDLE_CODE_ABORTED = 7,               /* the endpoint was aborted on this side */
  HEDDLE_CODE_PEER_LOST = 8,             /* the peer died, aborted or cannot be reached */
  HEDDLE_CODE_REFUSED = 9,               /* nothing listens at the address, or the listener or a receiver refused */
  HEDDLE_CODE_ADDRESS_IN_USE = 10,       /* something else listens at the address */
  HEDDLE_CODE_ACCESS_DENIED = 11,        /* a key is revoked or lacks the range or right, or the process a privilege */
  HEDDLE_CODE_INVALID_ARGUMENT = 12,     /* a NULL, or a malformed address, key or struct */
  HEDDLE_CODE_INVALID_SETTING = 13,      /* an unknown setting or provider, or a bad value */
  HEDDLE_CODE_PROVIDER_UNAVAILABLE = 14, /* a plugin or device is missing, or the peers have no provider in common */
  HEDDLE_CODE_PROVIDER_ERROR = 15,       /* the provider or its device failed */
  HEDDLE_CODE_PROTOCOL_ERROR = 16,       /* the peer sent malformed data */
  HEDDLE_CODE_OUT_OF_RESOURCES = 17,     /* memory, locked memory or descriptors ran out */
  HEDDLE_CODE_WOULD_DEADLOCK = 18,       /* a wait was called inside a callback */
  HEDDLE_CODE_SYSTEM_ERROR = 19,         /* any other failure of a system call */
  HEDDLE_CODE_PRIOR_FAILED = 20,         /* an operation before this message, flush or close has failed */
  HEDDLE_CODE_WITHDRAWN = 21,            /* the sender gave the message up before all of it had arrived */
  HEDDLE_CODE_UNAVAILABLE = 22,          /* the call has not run: it could not be sent, or the server is draining */
  HEDDLE_CODE_OVERLOADED = 23,           /* the call has not run: the server, or the client's own queue, is full */
  HEDDLE_CODE_UNKNOWN_METHOD = 24,       /* the call has not run: the server has no handler for its method */
  HEDDLE_CODE_HANDLER_FAILED = 25        /* the call has run, and its handler failed */
};

typedef uint64_t heddle_tag;
/* Names an endpoint. Never 0, and never reused within a process. */
typedef uint64_t heddle_endpoint_id;

/* One fact about a connection or a device, such as "mtu" and "4096". Each provider's page lists its names. */
typedef struct heddle_detail {
  const char* name;
  const char* value;
} heddle_detail;

/* Any thread may make the calls below. */

/* The library's version, such as "0.2.0". A constant. */
HEDDLE_C_API const char* heddle_version(void);

/* The code's name, such as "peer_lost", or "unknown". A constant. */
HEDDLE_C_API const char* heddle_code_name(heddle_code code);

/* The message of the last failure that a call or a callback reported on this thread. It names the cause. Never
 * NULL, and at most 4095 bytes long. The next such failure overwrites it, and nothing else does. */
HEDDLE_C_API const char* heddle_last_error(void);

#endif
