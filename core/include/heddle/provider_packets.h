/* The extension through which a provider offers packet queues. It shares nothing with transports and connections.
 *
 * The core owns the buffers and checks rules and lengths. The provider has two rings, and finishes the entries of each
 * in the order given. Calls on one port come from one thread at a time.
 */
#ifndef HEDDLE_PROVIDER_PACKETS_H
#define HEDDLE_PROVIDER_PACKETS_H

#include "heddle/c/packet_types.h"
#include "heddle/provider.h"

#ifdef __cplusplus
extern "C" {
#endif

#define HEDDLE_PACKETS "packets"
#define HEDDLE_MAX_BURST 64 /* entries in one `fill`, `receive` or `send` */

/* One queue's use of an Ethernet port, and one of its rules. Both are defined by the provider. */
typedef struct heddle_port heddle_port;
typedef struct heddle_flow heddle_flow;

typedef struct heddle_port_params {
  size_t size;
  const heddle_host* host;
  const char* variant;
  const char* device;     /* the queue's choice, which overrides the settings; "" if it made none */
  uint64_t max_frame;     /* 0 for all that the port takes */
  uint32_t receive_slots; /* the core never has more buffers in the ring; may be 0 */
  uint32_t send_slots;    /* likewise, but never 0 */
} heddle_port_params;

enum {
  HEDDLE_PORT_EMULATED = 1 << 0,
  HEDDLE_PORT_COUNTS_MISSED = 1 << 1 /* `missed` is counted */
};

/* Filled in by `open`. The core zeroes it and sets `size`. Strings live as long as the port. */
typedef struct heddle_port_facts {
  size_t size;
  const char* device;
  const char* interface; /* the kernel's name for the port; "" if that is unknown */
  uint32_t flags;        /* HEDDLE_PORT_* */
  uint32_t max_frame;    /* the length of each buffer; 60 to 65,535 */
  uint16_t number;
  uint8_t address[6];
} heddle_port_facts;

/* Since `open`. Zeroed and sized in the same way. */
typedef struct heddle_port_counters {
  size_t size;
  uint64_t missed;  /* frames that found no buffer */
  uint64_t outages; /* times that the link went down */
} heddle_port_counters;

/* What `receive` may give in place of a length. */
enum {
  HEDDLE_BUFFER_UNUSED = 0,
  HEDDLE_BUFFER_OVERRUN = 1 /* its frame did not fit, and is lost */
};

enum { HEDDLE_WAKE_FOR_RECEIVES = 1 << 0, HEDDLE_WAKE_FOR_SENDS = 1 << 1 };

/* No call may be NULL. */
typedef struct heddle_packets {
  size_t size;
  heddle_result (*open)(const heddle_port_params* params, heddle_port** port, heddle_port_facts* facts,
                        heddle_error* error);
  /* Called once, after `open`. Every buffer lies in this memory, which stays until `close`. */
  heddle_result (*register_pool)(heddle_port* port, void* data, size_t length, heddle_error* error);
  /* Removes the remaining rules. Afterwards nothing touches any buffer. */
  void (*close)(heddle_port* port);

  /* If the rule has a field of IPv4, TCP or UDP, its `ether_type` says IPv4. No value has bits outside its mask. */
  heddle_result (*add_rule)(heddle_port* port, const heddle_rule_spec* spec, heddle_flow** flow, heddle_error* error);
  void (*remove_rule)(heddle_port* port, heddle_flow* flow);

  /* These two accept every entry, or else the port fails. Frames have at least 60 bytes. */
  void (*fill)(heddle_port* port, void* const* buffers, size_t count);
  void (*send)(heddle_port* port, const heddle_packet* packets, size_t count);
  /* Gives back up to `capacity` of the oldest buffers from `fill`, as the lengths of their frames. Returns how many. */
  size_t (*receive)(heddle_port* port, uint32_t* lengths, size_t capacity);
  /* How many more of the frames from `send` have left. */
  size_t (*reap)(heddle_port* port);

  /* For epoll, the same each time. */
  int (*wait_descriptor)(heddle_port* port);
  /* Clears earlier wake-ups. The descriptor turns readable once `failure`, or a ring that HEDDLE_WAKE_* names, has
   * something new. The core looks at those once more before it sleeps. */
  void (*arm)(heddle_port* port, uint32_t wake_for);
  /* Why the port has failed permanently, or NULL. Called for each burst that is sent. */
  const heddle_error* (*failure)(heddle_port* port);
  void (*count)(heddle_port* port, heddle_port_counters* counters);
} heddle_packets;

#ifdef __cplusplus
}
#endif

#endif
