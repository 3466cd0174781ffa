/* The plugin ABI: all that a provider sees of Heddle. C11 and C++.
 *
 * A provider moves bytes and reports completions. The core does the matching, splitting, flow control and queueing.
 *
 * A plugin named NAME is the file heddle-NAME.so, and exports one symbol, heddle_provider_table. Structs that may grow
 * start with their size: the reader takes fields past that size as zero, and nobody writes past it. The others are
 * fixed. Both sides ignore flags that they do not know.
 *
 * docs/providers.md is the guide, and examples/provider a whole plugin.
 *
 * No call throws, or waits for a peer's process. Calls on one transport, its connections and its registrations come
 * from one thread at a time; other transports may be in use on other threads meanwhile. Only `list_devices` and `open`
 * may block: a worker has the set-up thread call them, and that thread may end soon afterwards.
 */
#ifndef HEDDLE_PROVIDER_H
#define HEDDLE_PROVIDER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct iovec;
struct sockaddr;

#define HEDDLE_PROVIDER_ABI 1
#define HEDDLE_MAX_ADDRESS 512    /* bytes in a connection's address */
#define HEDDLE_MIN_MESSAGE 256    /* the least max_message */
#define HEDDLE_MIN_SLOTS 4        /* the least receive_slots */
#define HEDDLE_SEND_HEADROOM 16   /* registered bytes before the data of a `send`, which the provider may overwrite */
#define HEDDLE_SOCKET_AHEAD 16384 /* see heddle_socket */

/* One worker's use of one device. Defined by the provider. */
typedef struct heddle_transport heddle_transport;
/* A reliable, ordered path to one peer. Defined by the provider. */
typedef struct heddle_connection heddle_connection;

typedef enum heddle_result {
  HEDDLE_OK = 0,
  HEDDLE_FULL = 1,  /* nothing was done; the core tries again after a later poll */
  HEDDLE_FAILED = 2 /* nothing was done; a control call has filled in its error, and after a data call a
                       HEDDLE_EVENT_FAILED has come or will come */
} heddle_result;

typedef enum heddle_cause {
  HEDDLE_CAUSE_OTHER = 0,
  HEDDLE_CAUSE_NO_DEVICE = 1, /* this host has nothing for the provider to use; not an error */
  HEDDLE_CAUSE_SETTING = 2,   /* a setting asks for what does not exist or cannot be done */
  HEDDLE_CAUSE_LIMIT = 3,     /* locked memory, descriptors or device resources ran out */
  HEDDLE_CAUSE_PEER_LOST = 4, /* the peer hung up or does not answer */
  HEDDLE_CAUSE_ACCESS = 5,    /* the peer's side refused a key, range or right, or we lack a privilege */
  HEDDLE_CAUSE_TRESPASS = 6,  /* our side refused the peer's key, range or right */
  HEDDLE_CAUSE_NONSENSE = 7   /* the peer broke the provider's protocol */
} heddle_cause;

typedef struct heddle_error {
  uint32_t cause;     /* a heddle_cause */
  char message[1020]; /* the call, the device, the limit against the need, and what to try */
} heddle_error;

typedef enum heddle_log_level {
  HEDDLE_LOG_DEBUG = 0,
  HEDDLE_LOG_INFO = 1,
  HEDDLE_LOG_WARNING = 2,
  HEDDLE_LOG_ERROR = 3
} heddle_log_level;

/* The core's services. Thread-safe, and valid until the transport that was opened with it is closed. */
typedef struct heddle_host {
  size_t size;
  /* The value of a setting such as "verbs.path", or NULL if there is no such key. Values are already checked and in
   * plain form: decimal numbers (sizes in bytes, times in nanoseconds with "ns"), "true" or "false", lower-case
   * choices, "auto". A plugin adds keys of its own with HEDDLE_OWN_SETTINGS. */
  const char* (*setting)(const struct heddle_host* host, const char* key);
  void (*log)(const struct heddle_host* host, heddle_log_level level, const char* message);
} heddle_host;

enum {
  HEDDLE_DEVICE_EMULATED = 1 << 0, /* software stands in for a card, so timings mean nothing */
  HEDDLE_DEVICE_RDMA = 1 << 1,     /* an RDMA card, real or emulated */
  HEDDLE_DEVICE_BY_NAME = 1 << 2   /* used only when its variant is named, never by `auto` or the bare plugin name */
};

typedef struct heddle_device {
  size_t size;
  const char* variant; /* "tcp" for "ofi:tcp"; "" where the plugin has no variants */
  const char* name;
  const char* problem; /* why it cannot be used; NULL if it can */
  uint32_t flags;
} heddle_device;

typedef void (*heddle_device_visitor)(void* visitor, const heddle_device* device);

/* For a part of `connect` or `disconnect` that must block, such as resolving an address. Valid until the transport is
 * closed.
 */
typedef struct heddle_setup_thread {
  size_t size;
  /* Has `step(argument)` called on the set-up thread, while other calls on the transport go on. Then `done(argument)`
   * is called like any call on the transport. Just before `close`, the core waits for a step that is running, and drops
   * the calls that are left. If this fails, do the step at once. Not for use inside `open` or `close`. */
  heddle_result (*run)(const struct heddle_setup_thread* thread, void (*step)(void* argument),
                       void (*done)(void* argument), void* argument);
} heddle_setup_thread;

typedef struct heddle_open_params {
  size_t size;
  const heddle_host* host;
  const char* variant;
  const char* device;                      /* the worker's choice, which overrides the settings; "" if it made none */
  const struct sockaddr* local;            /* our end of the control socket of the first connection; ignore its port */
  const heddle_setup_thread* setup_thread; /* may be NULL */
} heddle_open_params;

enum {
  /* `read` exists, and with HEDDLE_CAP_REVOKE so does `write`. */
  HEDDLE_CAP_ONE_SIDED = 1 << 0,
  /* A message arrives only after earlier writes on its connection have landed. A provider without this completes a
   * write only once it has landed, and has no inject_write. */
  HEDDLE_CAP_SEND_AFTER_WRITE = 1 << 1,
  /* Work that was accepted is carried out even if we never poll again. */
  HEDDLE_CAP_SENDER_FREE = 1 << 2,
  /* Writes and reads are served even if their target does not poll, unless they follow a message that it has no slot
   * for. */
  HEDDLE_CAP_TARGET_FREE = 1 << 3,
  /* HEDDLE_EVENT_RELEASED follows `disconnect` without the peer's help, and after it the peer cannot reach our
   * memory through that connection. */
  HEDDLE_CAP_ABORT = 1 << 4,
  /* When `deregister` returns, no access through that registration is under way. Without this, messages carry puts,
   * gets and atomics, and only long messages are read. */
  HEDDLE_CAP_REVOKE = 1 << 5,
  /* The local buffers of `send`, `write` and `read` must be registered. Without this their registration is NULL. */
  HEDDLE_CAP_REGISTER_LOCAL = 1 << 6,
  /* The transport serves only connections whose control socket has the local address given at `open`. */
  HEDDLE_CAP_ADDRESS_BOUND = 1 << 7,
  /* Registering pins nothing and costs little, so the core caches none of it. */
  HEDDLE_CAP_CHEAP_REGISTRATION = 1 << 8,
  /* HEDDLE_ACCESS_ON_DEMAND works for every call, and the setting memory.odp allows it. */
  HEDDLE_CAP_ON_DEMAND = 1 << 9,
  /* `atomic` exists, and HEDDLE_ACCESS_REMOTE_ATOMIC works. Only with HEDDLE_CAP_ONE_SIDED. */
  HEDDLE_CAP_ATOMICS = 1 << 10,
  /* A `send` may have a tail. Used only with HEDDLE_CAP_ABORT, and without HEDDLE_CAP_REGISTER_LOCAL. */
  HEDDLE_CAP_TAIL = 1 << 11,
  /* The control socket is the data path: `take_socket` and `send_control` exist. Only with HEDDLE_CAP_ABORT. */
  HEDDLE_CAP_SOCKET = 1 << 12,
  /* Its path can stop delivering without a FAILED. The peers then compare their counts of messages, as they do without
   * HEDDLE_CAP_ABORT. */
  HEDDLE_CAP_MAY_STALL = 1 << 13,
  /* `open_window` and its kin exist, and HEDDLE_ACCESS_WINDOWS works. Only with HEDDLE_CAP_ABORT. */
  HEDDLE_CAP_WINDOWS = 1 << 14,
  /* The core may bond several connections to one peer, as docs/providers.md describes. Remote keys fit in 32 bits, and
   * a stale one cannot reach a later registration. A message that finds no slot waits for one. A write, read, atomic or
   * flush that has completed shows that all earlier writes have reached the peer's device. Only with HEDDLE_CAP_ABORT,
   * and where there is a `write`, with HEDDLE_CAP_SEND_AFTER_WRITE and `flush`. */
  HEDDLE_CAP_BONDS = 1 << 15
};

/* Filled in by `open`. The core zeroes it and sets `size`. Strings live as long as the transport. */
typedef struct heddle_capabilities {
  size_t size;
  const char* device;
  const char* path;          /* the data path in use, such as "mlx5" or "rdm" */
  uint64_t flags;            /* HEDDLE_CAP_* */
  uint32_t device_flags;     /* HEDDLE_DEVICE_* */
  uint32_t max_message;      /* bytes that one message may have, sent or received, the core's header included */
  uint32_t receive_slots;    /* messages that each peer may have on their way to us */
  uint32_t max_inject;       /* bytes that `inject` takes, header included; 0 if there is none */
  uint32_t max_inject_write; /* bytes that `inject_write` takes; 0 if there is none */
  uint64_t max_transfer;     /* bytes that one `write` or `read` may move */
  /* Transports that give the same non-zero value accept each other's registrations. Those may then be made and
   * dropped from any thread, and may outlive the transport. With zero, all are dropped before `close`. */
  uint64_t registration_domain;
  /* A plugin with several data paths picks one here, and so needs no branch for it later: the core makes all further
   * calls on this transport through this table. NULL keeps the plugin's own. */
  const struct heddle_provider* table;
} heddle_capabilities;

typedef struct heddle_connection_params {
  size_t size;
  void* owner;                  /* comes back in this connection's events */
  uint32_t dialler;             /* 1 on the side that dialled, 0 on the listener's */
  const struct sockaddr* local; /* our end of the control socket */
} heddle_connection_params;

typedef struct heddle_address {
  uint32_t length;
  unsigned char bytes[HEDDLE_MAX_ADDRESS];
} heddle_address;

enum {
  /* Every registration may be read locally. */
  HEDDLE_ACCESS_LOCAL_WRITE = 1 << 0,
  HEDDLE_ACCESS_REMOTE_READ = 1 << 1,
  HEDDLE_ACCESS_REMOTE_WRITE = 1 << 2,
  /* Pin nothing, and follow the page tables. Only with HEDDLE_CAP_ON_DEMAND. */
  HEDDLE_ACCESS_ON_DEMAND = 1 << 3,
  /* Writes to this memory may land in any order, as long as all have landed before a later message, flush or
   * completion says so. A provider may ignore it. */
  HEDDLE_ACCESS_RELAXED = 1 << 4,
  /* Only peers will use it, never local work. A provider that reuses keys should then give it a remote address that has
   * never been used, so that a revoked key cannot reach a later region in the same memory. */
  HEDDLE_ACCESS_REMOTE_ONLY = 1 << 5,
  /* Only with HEDDLE_CAP_ATOMICS, and never on demand. The remote address must equal the local one modulo 8. */
  HEDDLE_ACCESS_REMOTE_ATOMIC = 1 << 6,
  /* Windows may be opened on it. Only with HEDDLE_CAP_WINDOWS and HEDDLE_ACCESS_LOCAL_WRITE. */
  HEDDLE_ACCESS_WINDOWS = 1 << 7
};

/* Owned by the provider, which may embed it in something larger. */
typedef struct heddle_registration {
  uint64_t remote_address; /* a peer's address for the first byte, or 0 where peers use offsets */
  uint64_t remote_key;
  uint64_t local_key; /* for the provider's own use */
} heddle_registration;

/* One peer's way into a part of a registration. Owned by the provider, which may embed it in something larger. */
typedef struct heddle_window {
  uint64_t remote_address; /* of its first byte; equal to the local one modulo 8 */
  uint64_t remote_key;
} heddle_window;

/* Memory that other processes on this host can map: a sealed file whose start is the memory's. */
typedef struct heddle_segment {
  size_t size;
  int descriptor;
  /* Of a 64-bit word in the file, past the memory. Once it is not 0, the file no longer backs the memory. */
  uint64_t flag_offset;
  /* Sets that word, and moves the memory to private pages. Thread-safe. */
  void (*make_private)(const struct heddle_segment* segment);
  /* Opens the file anew for one peer, with only these HEDDLE_ACCESS_REMOTE_* rights. Returns a descriptor that the
   * caller passes on and closes, or -1. Until `take_back`, `*guard` is set to 0 before the memory leaves the file:
   * unlike the word in the file, no other peer can change it. Thread-safe. */
  int (*lend)(const struct heddle_segment* segment, uint32_t access, uint64_t* guard);
  /* Ends that peer's access. The memory moves to private pages, unless the peer is trusted and soon drops both its
   * mapping and its descriptor. Trust only a peer that could open our files anyway. While it waits it calls
   * `meanwhile(context)`, which should unmap what peers have taken back: they may be waiting too. With NULL, the peer
   * is not trusted. Thread-safe. */
  void (*take_back)(const struct heddle_segment* segment, uint64_t* guard, void (*meanwhile)(void* context),
                    void* context);
} heddle_segment;

/* The TCP socket of a handshake, which does not block. Use its descriptor to wait and for options, and these calls for
 * its bytes: the core may encrypt them. They return a count of bytes, or a negative errno. */
typedef struct heddle_socket {
  size_t size;
  int descriptor;
  uint32_t encrypted;
  /* Counts the bytes that have reached the kernel. It may have begun on up to HEDDLE_SOCKET_AHEAD more, so the next
   * call must begin with those. */
  ptrdiff_t (*send)(struct heddle_socket* socket, const struct iovec* pieces, size_t count);
  /* Returns 0 at the end, and -EBADMSG for bytes that were forged. Until it has once returned less than was asked for,
   * and again after it has filled all the pieces, there may be input that the descriptor does not show. */
  ptrdiff_t (*receive)(struct heddle_socket* socket, const struct iovec* pieces, size_t count);
  /* Frees this too. */
  void (*close)(struct heddle_socket* socket);
} heddle_socket;

/* The first 16 bytes of a message, passed in registers. */
typedef struct heddle_header {
  uint64_t first;
  uint64_t second;
} heddle_header;

enum {
  /* More posts follow: the doorbell may be deferred until a post without this flag, or `ring`, on the same
   * connection. */
  HEDDLE_POST_MORE = 1 << 0
};

typedef enum heddle_atomic_kind {
  HEDDLE_ATOMIC_FETCH_ADD = 0,   /* adds the operand */
  HEDDLE_ATOMIC_COMPARE_SWAP = 1 /* stores the operand if the word equals `expected` */
} heddle_atomic_kind;

/* The arguments of `send`, `write`, `read` and `atomic`. The struct is read during the call only. */
typedef struct heddle_work {
  void* data;
  size_t length;                           /* never 0 */
  const heddle_registration* registration; /* covers the data */
  uint64_t remote_address;                 /* not for `send` */
  uint64_t remote_key;                     /* likewise */
  void* context;                           /* never NULL; comes back in exactly one COMPLETED or RETURNED event */
  uint32_t flags;                          /* HEDDLE_POST_* */
  uint32_t tail_length;                    /* 0 but for a `send`, with HEDDLE_CAP_TAIL */
  const void* tail;                        /* the rest of the message, in the caller's own memory */
} heddle_work;

/* The arguments of one `inject_write`. */
typedef struct heddle_short_write {
  const void* data;
  size_t length;
  uint64_t remote_address;
  uint64_t remote_key;
} heddle_short_write;

typedef enum heddle_event_kind {
  /* `data` and `length` are one whole message, at any alignment. It may lie in memory that the peer can change. */
  HEDDLE_EVENT_MESSAGE = 0,
  /* The work whose context is `data` succeeded and needs no more polling. Work may complete in any order. */
  HEDDLE_EVENT_COMPLETED = 1,
  /* The work whose context is `data` did not succeed, and its buffer is free. Only after FAILED or `disconnect`. */
  HEDDLE_EVENT_RETURNED = 2,
  /* `connect` has succeeded. */
  HEDDLE_EVENT_CONNECTED = 3,
  /* The connection is broken, and `data` is a heddle_error. At most once. The core answers with `disconnect`. */
  HEDDLE_EVENT_FAILED = 4,
  /* The last event of a connection: `disconnect` has finished, all work has come back, and the provider frees it. */
  HEDDLE_EVENT_RELEASED = 5,
  /* The poll has moved bytes, so the worker should not sleep yet. For a provider that copies them itself. */
  HEDDLE_EVENT_MOVED = 6,
  /* `data` and `length` are what the peer gave to one `send_control`. */
  HEDDLE_EVENT_CONTROL = 7,
  /* The connection's port has gone down, though it may yet come back. The core moves to another rail if it has one. */
  HEDDLE_EVENT_OUTAGE = 8
} heddle_event_kind;

/* What `data` points to stays valid until the next `poll`, `arm` or `close`, whatever else is called meanwhile. */
typedef struct heddle_event {
  uint32_t kind; /* a heddle_event_kind */
  uint32_t length;
  void* owner;
  const void* data;
} heddle_event;

enum {
  /* `list_devices` and `open` never wait and take under a millisecond, so a worker may call them itself. */
  HEDDLE_PROVIDER_QUICK_SETUP = 1 << 0
};

typedef struct heddle_provider {
  size_t size;
  uint32_t abi; /* HEDDLE_PROVIDER_ABI */

  /* Visits every device, best first, unusable ones too. Thread-safe. Fails if there is none, saying why. */
  heddle_result (*list_devices)(const heddle_host* host, heddle_device_visitor visit, void* visitor,
                                heddle_error* error);
  heddle_result (*open)(const heddle_open_params* params, heddle_transport** transport,
                        heddle_capabilities* capabilities, heddle_error* error);
  /* Drops the remaining connections and their work without events. Afterwards nothing touches any buffer. */
  void (*close)(heddle_transport* transport);

  /* The order is: the dialler creates; the listener creates and connects; the dialler connects. Nothing is posted
   * until both sides have seen CONNECTED. */
  heddle_result (*create_connection)(heddle_transport* transport, const heddle_connection_params* params,
                                     heddle_connection** connection, heddle_address* address, heddle_error* error);
  /* `peer` came over the network: check it. Success is followed by CONNECTED or FAILED. */
  heddle_result (*connect)(heddle_connection* connection, const heddle_address* peer, heddle_error* error);
  /* Called once, in any state, and nothing is posted afterwards. Work under way may be lost. RELEASED follows; until
   * then, messages and completions that were already on their way may still be reported. */
  void (*disconnect)(heddle_connection* connection);

  /* `length` is never 0. `access` holds HEDDLE_ACCESS_* bits. */
  heddle_result (*register_memory)(heddle_transport* transport, void* data, size_t length, uint32_t access,
                                   heddle_registration** registration, heddle_error* error);
  void (*deregister)(heddle_registration* registration);

  /* Messages from `inject` and `send` arrive in the order posted.
   *
   * The two inject calls copy their bytes, need no registration and no more polling, and give no event. `length` may
   * be 0, with any `payload`, for `inject` only. Either may be NULL if its limit is 0. */
  heddle_result (*inject)(heddle_connection* connection, heddle_header header, const void* payload, size_t length,
                          uint32_t flags);
  heddle_result (*inject_write)(heddle_connection* connection, const void* data, size_t length, uint64_t remote_address,
                                uint64_t remote_key, uint32_t flags);
  heddle_result (*send)(heddle_connection* connection, const heddle_work* work);
  heddle_result (*write)(heddle_connection* connection, const heddle_work* work);
  heddle_result (*read)(heddle_connection* connection, const heddle_work* work);
  /* Completes, like work, once all earlier messages and writes have arrived. If NULL, the core asks the peer. */
  heddle_result (*flush)(heddle_connection* connection, void* context);
  /* Rings the doorbell for work that was posted with HEDDLE_POST_MORE. May be NULL if that flag is ignored. */
  void (*ring)(heddle_connection* connection);

  /* Reuses the receive buffers of the last call's events, and stores up to `capacity` (at least 8) events. Returns how
   * many. */
  size_t (*poll)(heddle_transport* transport, heddle_event* events, size_t capacity);
  /* A descriptor for epoll, the same each time, or -1 if there is none. May be NULL. */
  int (*wait_descriptor)(heddle_transport* transport);
  /* Returns 1 if it is safe to sleep: the descriptor will turn readable when `poll` has something to do, or when a post
   * that was refused as full may succeed. Returns 0 if the core should poll again. Also clears earlier wake-ups. */
  int (*arm)(heddle_transport* transport);

  /* Changes one aligned 64-bit word of the peer's, atomically among all that use the peer's device. Like a read, it
   * fills the 8 aligned bytes of `work`: with the word's old value. All values are in the host's byte order. */
  heddle_result (*atomic)(heddle_connection* connection, const heddle_work* work, heddle_atomic_kind kind,
                          uint64_t operand, uint64_t expected);

  /* For a provider whose `poll` checks idle connections only now and then: the next polls must report everything that
   * has arrived by now. May be NULL. */
  void (*look_everywhere)(heddle_transport* transport);
  /* The peer is about to get the key of a registration that covers exactly this segment, which outlives it. The
   * provider may let the peer map it. May be NULL. */
  void (*share)(heddle_connection* connection, const heddle_registration* registration, const heddle_segment* segment);
  /* Like `inject_write` for each in turn, and then `ring`. It stops at one that is refused, empty or longer than
   * `longest`, which is at most max_inject_write. Returns how many it took. May be NULL. */
  size_t (*inject_writes)(heddle_connection* connection, const heddle_short_write* writes, size_t count,
                          size_t longest);

  /* The table of an optional feature, such as HEDDLE_INSPECTION, or NULL if the provider lacks it. Each starts with its
   * size, and lives for ever. Thread-safe. May be NULL. */
  const void* (*extension)(const char* name);

  /* Like `inject` with no flags, for a payload in two parts, which arrive as one message. The header and both parts
   * together are at most max_inject. Either part may be empty, with any pointer. May be NULL. */
  heddle_result (*inject_pair)(heddle_connection* connection, heddle_header header, const void* first,
                               size_t first_length, const void* second, size_t second_length);

  /* For a provider that can copy to some of the peer's memory itself: like `inject_write`, for up to 1 MiB.
   * `data` is known to be readable. After HEDDLE_FULL the core uses `write` instead. Needs
   * HEDDLE_CAP_SEND_AFTER_WRITE. May be NULL. */
  heddle_result (*write_now)(heddle_connection* connection, const void* data, size_t length, uint64_t remote_address,
                             uint64_t remote_key);

  /* `deregister` will follow once the peers have answered a message that is posted next. Those that have mapped its
   * segment should unmap it before they see that message. The key must go on working. May be NULL. */
  void (*unshare)(const heddle_registration* registration);

  uint64_t flags; /* HEDDLE_PROVIDER_* */

  /* Called once, after CONNECTED and before any post. The provider closes the socket, and reports its end as FAILED,
   * after all that came before. */
  void (*take_socket)(heddle_connection* connection, heddle_socket* socket);
  /* Copies up to 16 KiB, which arrive in order with the messages but need no slot. They should arrive even if
   * `disconnect` follows at once. */
  void (*send_control)(heddle_connection* connection, const void* data, size_t length);

  /* For a path that can be so slow that a live peer seems silent: whether, within so long, bytes have come from the
   * peer, or have gone to it while more waited behind them. Called seldom, and not after `disconnect`. May be NULL. */
  int (*has_moved)(heddle_connection* connection, uint64_t nanoseconds);

  /* Lets this connection's peer, and no other, reach exactly the bytes of `work`, by the time that any later message
   * arrives. `access` holds HEDDLE_ACCESS_REMOTE_READ, HEDDLE_ACCESS_REMOTE_WRITE or both. The work's context is not
   * used, and no event follows. If no window can be had for these bytes, it succeeds and stores NULL: the core then
   * registers exactly those. The registration lives until the window is closed. */
  heddle_result (*open_window)(heddle_connection* connection, const heddle_work* work, uint32_t access,
                               heddle_window** window);
  /* Completes, like work, once the peer cannot reach the bytes. If it is RETURNED, that holds too. `disconnect` closes
   * all the connection's windows before it returns. */
  heddle_result (*close_window)(heddle_connection* connection, heddle_window* window, void* context);
  /* Called once for each window, after it is closed and before `close`. Until then no other window has its key. */
  void (*free_window)(heddle_window* window);
} heddle_provider;

/* The extension through which a provider tells people about itself. */
#define HEDDLE_INSPECTION "inspection"

/* Names are in lower case, with underscores. The strings are read during the call only. */
typedef void (*heddle_detail_visitor)(void* visitor, const char* name, const char* value);

/* A connection's detail, from a provider that dials a port of its own: that "HOST:PORT". Errors then name it. */
#define HEDDLE_DETAIL_DATA_ADDRESS "peer_data_address"

typedef enum heddle_verdict {
  HEDDLE_VERDICT_OK = 0,
  HEDDLE_VERDICT_NOTE = 1,    /* the step does not apply; not an error */
  HEDDLE_VERDICT_WARNING = 2, /* the device is slow or out of use, perhaps on purpose */
  HEDDLE_VERDICT_FAILED = 3
} heddle_verdict;

typedef struct heddle_finding {
  size_t size;
  uint32_t verdict;   /* a heddle_verdict */
  const char* step;   /* in lower case, with underscores */
  const char* cause;  /* what was seen */
  const char* remedy; /* what to try, or NULL */
} heddle_finding;

typedef void (*heddle_finding_visitor)(void* visitor, const heddle_finding* finding);

/* Any call may be NULL. */
typedef struct heddle_inspection {
  size_t size;
  /* Visits what a connection uses, after its `connect` has succeeded. */
  heddle_result (*describe_connection)(heddle_connection* connection, heddle_detail_visitor visit, void* visitor,
                                       heddle_error* error);
  /* Visits what is known of a device. Called only during its visit by `list_devices`, and with that pointer, so the
   * provider may embed it in something larger. The detail "reach" is "host" for a device that reaches only this
   * host, and "peers" for one that cannot reach itself. */
  heddle_result (*describe_device)(const heddle_device* device, heddle_detail_visitor visit, void* visitor,
                                   heddle_error* error);
  /* Tries each step that the named device needs, usable or not, and visits its finding at once. It may block for
   * seconds, and sends nothing beyond this host. `local` is NULL. Fails only if it cannot begin. Thread-safe. */
  heddle_result (*examine)(const heddle_open_params* params, heddle_finding_visitor visit, void* visitor,
                           heddle_error* error);
} heddle_inspection;

/* The extension through which a plugin declares its settings, so that the core checks them and gives their defaults. */
#define HEDDLE_OWN_SETTINGS "settings"

typedef enum heddle_value_kind {
  HEDDLE_VALUE_TEXT = 0,
  HEDDLE_VALUE_CHOICE = 1,
  HEDDLE_VALUE_BOOLEAN = 2,
  HEDDLE_VALUE_COUNT = 3,
  HEDDLE_VALUE_SIZE = 4,
  HEDDLE_VALUE_TIME = 5
} heddle_value_kind;

typedef struct heddle_own_setting {
  const char* key;     /* "plugin.NAME.KEY", in lower case */
  uint32_t kind;       /* a heddle_value_kind */
  const char* initial; /* the default, as a user would write it */
  const char* words;   /* the choices, or what may stand for a number, such as "auto"; split by '|'; may be NULL */
  uint64_t least;      /* with `most`, the range of a count, a size in bytes or a time in nanoseconds */
  uint64_t most;
} heddle_own_setting;

typedef struct heddle_own_settings {
  size_t size;
  const heddle_own_setting* list;
  size_t count;
} heddle_own_settings;

/* The one symbol that a plugin exports. The table must stay valid: plugins are never unloaded. */
__attribute__((visibility("default"))) const heddle_provider* heddle_provider_table(void);

#ifdef __cplusplus
}
#endif

#endif
