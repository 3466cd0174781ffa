/* Operations: what a post gives, and how to learn that it has ended.
 *
 * A post is a call whose last argument is a heddle_op*. It never blocks. If it fails, say with HEDDLE_CODE_FULL or
 * because the endpoint is dead, nothing is under way, the buffer is yours, and the operation is empty. Otherwise the
 * buffer belongs to the operation until that ends, and you must pass the operation to one of heddle_op_finish,
 * heddle_op_then, heddle_op_detach and heddle_op_release. Posting a receive that matches a message at once always
 * succeeds, even if it has ended with HEDDLE_CODE_TRUNCATED.
 *
 * NULL in place of the operation detaches it at once. A receive, probe, claim, accept, connect or call refuses that.
 */
#ifndef HEDDLE_C_OPERATION_H
#define HEDDLE_C_OPERATION_H

#include "heddle/c/base.h"

/* The handle of something that was posted. It may be moved by assignment, even while it is under way, but only one copy
 * may then be used. A post overwrites it without releasing what it held. A handle of all zeros is empty, and only
 * heddle_op_release accepts that. It may outlive its worker, whose destruction ends it. */
typedef struct heddle_op {
  uint64_t opaque[3];
} heddle_op;

/* How an operation ended, and what it yields. The fields that do not apply are zero. */
typedef struct heddle_outcome {
  heddle_code code;
  uint32_t immediate;        /* of that message: see heddle_send_options */
  heddle_tag tag;            /* of the message that a receive, probe or claim matched, even if it then failed */
  size_t length;             /* as sent; with HEDDLE_CODE_TRUNCATED it exceeds the buffer, which has the first bytes */
  heddle_endpoint_id sender; /* 0 if none was matched */
  uint64_t value;            /* the word before an atomic changed it */
  heddle_endpoint* endpoint; /* from an accept or connect: a reference that you must release */
  /* These move out of the operation: an outcome that is read again has no message, or an empty reply. */
  union {
    heddle_message* message; /* from a claim: you must release it */
    heddle_reply* reply;     /* from a call with HEDDLE_CALL_ALLOCATE_REPLY: you must destroy it */
  };
  uint64_t spare[1]; /* zero; it is where later versions add fields */
} heddle_outcome;

/* What most posts may be given. */
typedef struct heddle_options {
  size_t size;
  /* Counted from the call. 0 means none, so pass 1 if your time has run out. The operation is then given up as by
   * heddle_op_cancel, but ends with HEDDLE_CODE_TIMED_OUT. */
  uint64_t timeout_ns;
} heddle_options;

/* How it ended, or HEDDLE_CODE_PENDING. Makes no progress. */
HEDDLE_C_API heddle_code heddle_op_status(const heddle_op* op);
/* Likewise, and gives what it yields so far. Each call gives a reference of its own to an endpoint. */
HEDDLE_C_API heddle_code heddle_op_outcome(const heddle_op* op, heddle_outcome* outcome);

/* Drives the worker until the operation ends, spinning briefly and then sleeping, and returns how it ended. Inside a
 * callback it gives HEDDLE_CODE_WOULD_DEADLOCK instead. */
HEDDLE_C_API heddle_code heddle_op_wait(heddle_op* op);
/* Likewise, but gives HEDDLE_CODE_PENDING after that long. It cancels nothing. With 0 it makes progress once. */
HEDDLE_C_API heddle_code heddle_op_wait_for(heddle_op* op, uint64_t limit_ns);

/* Ends the operation with HEDDLE_CODE_CANCELLED: at once if it has not started, and otherwise when the device and the
 * peer have let go of its buffer. Part of a transfer may have been made by then. One that is nearly done succeeds
 * instead. Other operations carry on, unless the peer stays silent for peer.grace. */
HEDDLE_C_API heddle_code heddle_op_cancel(heddle_op* op);
/* Cancels it only if it has not started, so that nothing is left half done. Returns whether it did. */
HEDDLE_C_API bool heddle_op_withdraw(heddle_op* op);

/* The way to cancel an operation after heddle_op_then or heddle_op_detach. A plain value, which owns nothing: copy it
 * freely. If it is all zero, or its operation has ended, or its worker is gone, its calls do nothing. */
typedef struct heddle_canceller {
  uint64_t opaque[3];
} heddle_canceller;

HEDDLE_C_API heddle_code heddle_op_canceller(const heddle_op* op, heddle_canceller* canceller);
/* Whether the operation has yet to end. Its callback may still be due afterwards. */
HEDDLE_C_API bool heddle_canceller_is_pending(const heddle_canceller* canceller);
/* See heddle_op_cancel. The callback still runs, and is told how the operation ended. */
HEDDLE_C_API heddle_code heddle_canceller_cancel(const heddle_canceller* canceller);
/* Likewise, and then waits until the buffer is safe, as heddle_op_release does. It runs no callback meanwhile. */
HEDDLE_C_API heddle_code heddle_canceller_reclaim(const heddle_canceller* canceller);

/* The four calls below consume the operation, and leave its handle empty. */

/* Waits, and returns how it ended. `outcome` may be NULL. After HEDDLE_CODE_WOULD_DEADLOCK, and only then, the
 * operation is still yours. A callback may cancel or release it meanwhile, but not free `op` or post into it. */
HEDDLE_C_API heddle_code heddle_op_finish(heddle_op* op, heddle_outcome* outcome);

/* Runs on the worker's thread, inside a progress or wait. It may post, but not wait. The outcome is valid during the
 * call. If it is a failure, heddle_last_error has the message. */
typedef void (*heddle_callback_fn)(void* user, const heddle_outcome* outcome);

/* Has `callback` called exactly once, after the operation has ended, and never from within this call. If the worker is
 * destroyed before that, it is called from heddle_worker_destroy, with HEDDLE_CODE_CANCELLED however the operation
 * ended. If this fails, as it does once the worker is gone, there will be no call, and the operation is still yours. */
HEDDLE_C_API heddle_code heddle_op_then(heddle_op* op, heddle_callback_fn callback, void* user);

/* Lets it finish without a handle. A failure is logged and counted. The buffer of a send, put or get must stay valid
 * until a later flush or close has succeeded, or heddle_endpoint_closed has ended. For a receive, use
 * heddle_op_then. */
HEDDLE_C_API heddle_code heddle_op_detach(heddle_op* op);

/* Cancels it if it has not ended. If the device or the peer holds its buffer, this waits until they have let go. */
HEDDLE_C_API void heddle_op_release(heddle_op* op);

#endif
