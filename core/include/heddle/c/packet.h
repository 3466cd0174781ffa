/* Raw Ethernet frames, straight from and to a card. This has nothing to do with workers. A queue, its rules and its
 * packets are used by one thread at a time. See docs/packets.md. */
#ifndef HEDDLE_C_PACKET_H
#define HEDDLE_C_PACKET_H

#include "heddle/c/base.h"
#include "heddle/c/packet_types.h"

typedef struct heddle_packet_queue heddle_packet_queue;
typedef struct heddle_rule heddle_rule;

enum {
  HEDDLE_PACKET_SEND_ONLY = 1 << 0 /* no receive slots, and so no rules */
};

typedef struct heddle_packet_options {
  size_t size;
  const char* device;   /* such as "mlx5_0", or its interface; by default the setting's, or the first usable one */
  size_t receive_slots; /* frames that may wait to be received: 1,024 by default, up to 32,768 */
  size_t send_slots;    /* frames that may wait to leave: 256 by default, up to 32,768 */
  size_t spare_buffers; /* further buffers, for the packets that you hold: 768 by default, up to 2^20 */
  size_t max_frame;     /* the length of each buffer: 60 to 65,535; by default the interface's MTU and 18 */
  uint64_t flags;       /* HEDDLE_PACKET_SEND_ONLY */
} heddle_packet_options;

/* Uses the first provider in the `provider` setting that has packet queues. It receives nothing until it has a rule. */
HEDDLE_C_API heddle_code heddle_packet_queue_create(const heddle_context* context, const heddle_packet_options* options,
                                                    heddle_packet_queue** queue);
/* Removes its rules, and drops the frames that wait. */
HEDDLE_C_API void heddle_packet_queue_destroy(heddle_packet_queue* queue);

/* Its strings belong to the queue. */
typedef struct heddle_packet_info {
  size_t size;
  const char* provider;
  const char* device;
  const char* interface; /* the kernel's name for the port; "" if this network namespace lacks it */
  size_t max_frame;
  uint64_t flags; /* HEDDLE_PACKET_IS_EMULATED, HEDDLE_PACKET_COUNTS_MISSED */
  uint16_t port;
  uint8_t address[6]; /* that interface's */
} heddle_packet_info;
enum {
  HEDDLE_PACKET_IS_EMULATED = 1 << 0,  /* software stands in for a card, so timings mean nothing */
  HEDDLE_PACKET_COUNTS_MISSED = 1 << 1 /* otherwise `missed` stays 0 */
};
HEDDLE_C_API heddle_code heddle_packet_queue_info(const heddle_packet_queue* queue, heddle_packet_info* info);

/* Reads a text such as "udp dst 239.1.1.1:5000". Any thread may call it. */
HEDDLE_C_API heddle_code heddle_rule_parse(const char* text, heddle_rule_spec* spec);
/* Steers frames to the queue, until the rule or the queue is destroyed. */
HEDDLE_C_API heddle_code heddle_rule_create(heddle_packet_queue* queue, const heddle_rule_spec* spec,
                                            heddle_rule** rule);
HEDDLE_C_API void heddle_rule_destroy(heddle_rule* rule);

/* Overwrites the front of `packets` with the frames that have arrived, oldest first, and returns how many. Each is
 * yours to send or release. Never blocks. */
HEDDLE_C_API size_t heddle_packet_receive(heddle_packet_queue* queue, heddle_packet* packets, size_t capacity);
/* Likewise, with as many free buffers as there are. They are `max_frame` long, and all zeros. Set each `length`. */
HEDDLE_C_API size_t heddle_packet_allocate(heddle_packet_queue* queue, heddle_packet* packets, size_t capacity);
/* Takes packets of this queue from the front, and zeroes them. `taken`, which may be NULL, tells how many, also after a
 * failure. HEDDLE_CODE_FULL means that a wait will find room. It pads a frame to 60 bytes. Never blocks. */
HEDDLE_C_API heddle_code heddle_packet_send(heddle_packet_queue* queue, heddle_packet* packets, size_t count,
                                            size_t* taken);
/* Gives the buffers back and zeroes the packets. Some may be zero already, and their queue may be gone. */
HEDDLE_C_API void heddle_packet_release(heddle_packet* packets, size_t count);

/* Spins briefly and then sleeps, until there is a frame to receive, or there is room again after a partial send or
 * allocation. Gives HEDDLE_CODE_PENDING after `limit_ns`, which may be UINT64_MAX. Fails if there is no frame and the
 * queue is broken. */
HEDDLE_C_API heddle_code heddle_packet_queue_wait_for(heddle_packet_queue* queue, uint64_t limit_ns);
/* Likewise, until all that was sent has left. */
HEDDLE_C_API heddle_code heddle_packet_queue_flush(heddle_packet_queue* queue, uint64_t limit_ns);

/* For the host's event loop, which must only wait for it to be readable. The queue owns it. */
HEDDLE_C_API heddle_code heddle_packet_queue_descriptor(const heddle_packet_queue* queue, int* descriptor);
/* Whether it is safe to sleep on the descriptor, which then turns readable when a wait would return, or sooner. Call it
 * last, after sending and releasing. It is false while a frame waits or the queue is broken, and once when room has
 * become free. */
HEDDLE_C_API bool heddle_packet_queue_arm(heddle_packet_queue* queue);
/* Fails if the queue has failed permanently, as when its device has failed. */
HEDDLE_C_API heddle_code heddle_packet_queue_status(heddle_packet_queue* queue);

typedef struct heddle_packet_counters {
  size_t size;
  uint64_t received;
  uint64_t bytes_received;
  uint64_t sent; /* frames that the card is done with */
  uint64_t bytes_sent;
  uint64_t missed;    /* found no buffer; a card counts them for all the verbs queues of a port together */
  uint64_t oversized; /* dropped on arrival, for being longer than `max_frame` */
  uint64_t unsent;    /* still waiting to leave when the queue broke */
  uint64_t outages;   /* times that the link went down; what is sent meanwhile is lost */
} heddle_packet_counters;
/* This reads a file of the kernel's, so keep it off the hot path. */
HEDDLE_C_API heddle_code heddle_packet_queue_counters(heddle_packet_queue* queue, heddle_packet_counters* counters);

#endif
