/* A whole provider, over Unix SOCK_SEQPACKET sockets, which keep messages apart and in order. It only sends messages
 * and sleeps. The core builds all else on that: large messages, puts, gets, atomics, flushes and flow control.
 *
 * It is written to be read: each poll visits every connection. See docs/providers.md. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <errno.h>
#include <heddle/provider.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { BATCH = 8 /* events from one poll: the least that the core has room for */, MAX_DONE = 64 };
enum { NAME_SIZE = 16, VERSION = 1 };

static const char device_name[] = "unix";
static const char message_size_key[] = "plugin.seqpacket.message_size";

struct heddle_connection {
  TAILQ_ENTRY(heddle_connection) link;
  heddle_transport* transport;
  void* owner;
  int socket;
  bool is_dialler;
  enum { CREATED, JOINED /* CONNECTED is owed */, OPEN, BROKEN, LEAVING /* RELEASED is owed */ } state;
  int send_error;
  void* done[MAX_DONE]; /* the contexts of sends for which COMPLETED is owed */
  size_t done_count;
  heddle_error error; /* here, since it must outlive the poll that reports it */
};

struct heddle_transport {
  TAILQ_HEAD(, heddle_connection) connections;
  int epoll;
  size_t message_size;
  char buffers[]; /* one for each event of a batch */
};

static heddle_result fail(heddle_error* error, heddle_cause cause, const char* what, int number) {
  error->cause = number == EMFILE || number == ENFILE || number == ENOMEM ? HEDDLE_CAUSE_LIMIT : cause;
  snprintf(error->message, sizeof error->message, "%s: %s", what, strerror(number));
  return HEDDLE_FAILED;
}

static int watch(heddle_connection* self, int how, uint32_t events) {
  return epoll_ctl(self->transport->epoll, how, self->socket, &(struct epoll_event){events, {.ptr = self}});
}

/* Connecting. An address is a socket's random name, and then our version. The dialler listens on its own socket, and
 * the listener calls it. */

static struct sockaddr_un name_of(const heddle_address* address) {
  struct sockaddr_un name = {.sun_family = AF_UNIX};
  memcpy(name.sun_path + 1, address->bytes, NAME_SIZE); /* after a zero, so that it is no file */
  return name;
}

static heddle_result create_connection(heddle_transport* transport, const heddle_connection_params* params,
                                       heddle_connection** connection, heddle_address* address, heddle_error* error) {
  address->length = NAME_SIZE + 1;
  address->bytes[NAME_SIZE] = VERSION;
  if (getentropy(address->bytes, NAME_SIZE) != 0) return fail(error, HEDDLE_CAUSE_OTHER, "getentropy", errno);
  const struct sockaddr_un name = name_of(address);
  const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  const bool is_ready =
      fd >= 0 && bind(fd, (const struct sockaddr*)&name, sizeof name) == 0 && (!params->dialler || listen(fd, 1) == 0);
  heddle_connection* self = is_ready ? malloc(sizeof *self) : NULL;
  if (!self) {
    fail(error, HEDDLE_CAUSE_OTHER, "cannot set up a Unix socket", errno);
    if (fd >= 0) close(fd);
    return HEDDLE_FAILED;
  }
  *self =
      (heddle_connection){.transport = transport, .owner = params->owner, .socket = fd, .is_dialler = params->dialler};
  TAILQ_INSERT_TAIL(&transport->connections, self, link);
  *connection = self;
  return HEDDLE_OK;
}

static heddle_result join(heddle_connection* self, const heddle_address* peer, heddle_error* error) {
  if (peer->length != NAME_SIZE + 1 || peer->bytes[NAME_SIZE] != VERSION) {
    return fail(error, HEDDLE_CAUSE_NONSENSE, "the peer has another version of seqpacket", EPROTO);
  }
  const struct sockaddr_un name = name_of(peer);
  if (self->is_dialler) {
    /* The listener connects first, so its call is waiting. Anyone on this host may have called before it. */
    struct sockaddr_un caller = {0};
    const int fd =
        accept4(self->socket, (struct sockaddr*)&caller, &(socklen_t){sizeof caller}, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) return fail(error, HEDDLE_CAUSE_OTHER, "cannot take the listener's call", errno);
    close(self->socket);
    self->socket = fd;
    if (memcmp(&caller, &name, sizeof name) != 0) return fail(error, HEDDLE_CAUSE_NONSENSE, "a stranger called", EPERM);
  } else if (connect(self->socket, (const struct sockaddr*)&name, sizeof name) != 0) {
    return fail(error, HEDDLE_CAUSE_NO_DEVICE, "cannot call the dialler, which must be on this host", errno);
  }
  if (watch(self, EPOLL_CTL_ADD, EPOLLIN) != 0) return fail(error, HEDDLE_CAUSE_LIMIT, "epoll_ctl", errno);
  self->state = JOINED;
  return HEDDLE_OK;
}

/* The core may still be reading this connection's last events, so a later poll frees it. */
static void disconnect(heddle_connection* self) {
  watch(self, EPOLL_CTL_DEL, 0); /* closing is not enough while a forked child has the socket */
  close(self->socket);
  self->state = LEAVING;
}

/* Moving messages. */

static heddle_result post_send(heddle_connection* self, const heddle_work* work) {
  if (self->done_count == MAX_DONE) return HEDDLE_FULL;
  if (send(self->socket, work->data, work->length, MSG_NOSIGNAL) >= 0) {
    self->done[self->done_count++] = work->context;
    return HEDDLE_OK;
  }
  if (errno == EAGAIN) {
    watch(self, EPOLL_CTL_MOD, EPOLLIN | EPOLLOUT);
    return HEDDLE_FULL;
  }
  /* FAILED follows when a poll meets the socket's end, after the messages that had arrived. */
  if (self->send_error == 0) self->send_error = errno;
  shutdown(self->socket, SHUT_RDWR);
  return HEDDLE_FAILED;
}

/* Returns whether there is an event. */
static bool receive(heddle_connection* self, char* buffer, heddle_event* event) {
  const size_t room = self->transport->message_size;
  ssize_t length = recv(self->socket, buffer, room, MSG_TRUNC);
  /* The kernel reports a reset once, ahead of the messages that came before it. */
  if (length < 0 && errno == ECONNRESET) length = recv(self->socket, buffer, room, MSG_TRUNC);
  if (length < 0 && errno == EAGAIN) return false;
  if (length > 0 && (size_t)length <= room) {
    *event = (heddle_event){HEDDLE_EVENT_MESSAGE, (uint32_t)length, self->owner, buffer};
    return true;
  }
  if (length > 0) fail(&self->error, HEDDLE_CAUSE_NONSENSE, "the peer's message", EMSGSIZE);
  if (length < 0) fail(&self->error, HEDDLE_CAUSE_OTHER, "recv", errno);
  if (length == 0)
    fail(&self->error, HEDDLE_CAUSE_PEER_LOST, "the socket", self->send_error ? self->send_error : EPIPE);
  self->state = BROKEN;
  *event = (heddle_event){HEDDLE_EVENT_FAILED, 0, self->owner, &self->error};
  return true;
}

/* Likewise. After RELEASED the connection is gone. */
static bool next_event(heddle_connection* self, char* buffer, heddle_event* event) {
  if (self->done_count > 0) {
    *event = (heddle_event){HEDDLE_EVENT_COMPLETED, 0, self->owner, self->done[--self->done_count]};
  } else if (self->state == JOINED) {
    *event = (heddle_event){HEDDLE_EVENT_CONNECTED, 0, self->owner, NULL};
    self->state = OPEN;
  } else if (self->state == LEAVING) {
    *event = (heddle_event){HEDDLE_EVENT_RELEASED, 0, self->owner, NULL};
    TAILQ_REMOVE(&self->transport->connections, self, link);
    free(self);
  } else {
    return self->state == OPEN && receive(self, buffer, event);
  }
  return true;
}

static size_t poll_events(heddle_transport* self, heddle_event* events, size_t capacity) {
  (void)capacity;
  size_t count = 0;
  heddle_connection* each = TAILQ_FIRST(&self->connections);
  if (each && TAILQ_NEXT(each, link)) { /* they take turns to be first, so that a busy one starves no other */
    TAILQ_REMOVE(&self->connections, each, link);
    TAILQ_INSERT_TAIL(&self->connections, each, link);
    each = TAILQ_FIRST(&self->connections);
  }
  while (each && count < BATCH) {
    heddle_connection* next = TAILQ_NEXT(each, link);
    const bool has_event = next_event(each, self->buffers + count * self->message_size, &events[count]);
    if (!has_event || events[count++].kind == HEDDLE_EVENT_RELEASED) each = next;
  }
  return count;
}

/* Sleeping. */

static int wait_descriptor(heddle_transport* self) { return self->epoll; }

static int arm(heddle_transport* self) {
  /* The kernel knows nothing of the events that we owe. */
  for (heddle_connection* each = TAILQ_FIRST(&self->connections); each; each = TAILQ_NEXT(each, link)) {
    if (each->done_count > 0 || each->state == JOINED || each->state == LEAVING) return 0;
  }
  struct epoll_event ready;
  if (epoll_wait(self->epoll, &ready, 1, 0) != 1) return 1;
  if (ready.events & EPOLLOUT) watch(ready.data.ptr, EPOLL_CTL_MOD, EPOLLIN);
  return 0;
}

/* The device, its settings and the table. */

static heddle_result list_devices(const heddle_host* host, heddle_device_visitor visit, void* visitor,
                                  heddle_error* error) {
  (void)host, (void)error;
  visit(visitor, &(heddle_device){.size = sizeof(heddle_device), .variant = "", .name = device_name});
  return HEDDLE_OK;
}

static heddle_result open_transport(const heddle_open_params* params, heddle_transport** transport,
                                    heddle_capabilities* capabilities, heddle_error* error) {
  if (*params->device && strcmp(params->device, device_name) != 0) {
    return fail(error, HEDDLE_CAUSE_SETTING, params->device, ENODEV);
  }
  const char* setting = params->host->setting(params->host, message_size_key);
  const size_t message_size = setting ? strtoul(setting, NULL, 10) : HEDDLE_MIN_MESSAGE;
  heddle_transport* self = malloc(sizeof *self + BATCH * message_size);
  if (self) self->epoll = epoll_create1(EPOLL_CLOEXEC);
  if (!self || self->epoll < 0) {
    fail(error, HEDDLE_CAUSE_OTHER, "cannot create an epoll and its buffers", errno);
    free(self);
    return HEDDLE_FAILED;
  }
  TAILQ_INIT(&self->connections);
  self->message_size = message_size;
  capabilities->device = device_name;
  capabilities->path = "socket";
  /* The kernel delivers what it has taken, and closing a socket needs nobody's help. */
  capabilities->flags = HEDDLE_CAP_SENDER_FREE | HEDDLE_CAP_ABORT;
  capabilities->max_message = (uint32_t)message_size;
  capabilities->receive_slots = 64; /* any number would do, since a full socket pushes back */
  *transport = self;
  return HEDDLE_OK;
}

static void close_transport(heddle_transport* self) {
  for (heddle_connection *each = TAILQ_FIRST(&self->connections), *next; each; each = next) {
    next = TAILQ_NEXT(each, link);
    if (each->state != LEAVING) close(each->socket);
    free(each);
  }
  close(self->epoll);
  free(self);
}

static heddle_result describe_device(const heddle_device* device, heddle_detail_visitor visit, void* visitor,
                                     heddle_error* error) {
  (void)device, (void)error;
  visit(visitor, "reach", "host");
  return HEDDLE_OK;
}

static heddle_result describe_connection(heddle_connection* self, heddle_detail_visitor visit, void* visitor,
                                         heddle_error* error) {
  (void)error;
  char size[24];
  snprintf(size, sizeof size, "%zu", self->transport->message_size);
  visit(visitor, "message_size", size);
  return HEDDLE_OK;
}

static const void* extension(const char* name) {
  static const heddle_own_setting list[] = {{.key = message_size_key,
                                             .kind = HEDDLE_VALUE_SIZE,
                                             .initial = "32KiB",
                                             .least = HEDDLE_MIN_MESSAGE,
                                             .most = 128 << 10}};
  static const heddle_own_settings settings = {sizeof settings, list, sizeof list / sizeof *list};
  static const heddle_inspection inspection = {
      .size = sizeof inspection, .describe_connection = describe_connection, .describe_device = describe_device};
  if (strcmp(name, HEDDLE_OWN_SETTINGS) == 0) return &settings;
  return strcmp(name, HEDDLE_INSPECTION) == 0 ? &inspection : NULL;
}

const heddle_provider* heddle_provider_table(void) {
  static const heddle_provider table = {
      .size = sizeof table,
      .abi = HEDDLE_PROVIDER_ABI,
      .list_devices = list_devices,
      .open = open_transport,
      .close = close_transport,
      .create_connection = create_connection,
      .connect = join,
      .disconnect = disconnect,
      .send = post_send,
      .poll = poll_events,
      /* The rest are optional. */
      .wait_descriptor = wait_descriptor,
      .arm = arm,
      .extension = extension,
  };
  return &table;
}
