/* What the packet queues of the C API, the C++ API and the plugin ABI have in common. */
#ifndef HEDDLE_C_PACKET_TYPES_H
#define HEDDLE_C_PACKET_TYPES_H

#include <stddef.h>
#include <stdint.h>

/* One Ethernet frame, from its destination address on, without the check sequence. All zero if it is empty. Of the
 * fields, a program may change only `length`. It never grows: further facts about a frame will come through calls. */
typedef struct heddle_packet {
  void* data;
  size_t length;
  void* pool; /* the library's */
} heddle_packet;

/* A field matches if its bits under `mask` are those of `value`. Numbers are in the host's byte order. */
typedef struct heddle_masked_8 {
  uint8_t value;
  uint8_t mask;
} heddle_masked_8;
typedef struct heddle_masked_16 {
  uint16_t value;
  uint16_t mask;
} heddle_masked_16;
typedef struct heddle_masked_32 {
  uint32_t value;
  uint32_t mask;
} heddle_masked_32;
typedef struct heddle_masked_mac {
  uint8_t value[6];
  uint8_t mask[6];
} heddle_masked_mac;

enum {
  HEDDLE_RULE_NORMAL = 0,            /* takes the frames that match, before the kernel sees them */
  HEDDLE_RULE_ALL_DEFAULT = 1,       /* those that neither a normal rule nor the kernel's interface takes */
  HEDDLE_RULE_MULTICAST_DEFAULT = 2, /* the multicast and broadcast ones among those */
  HEDDLE_RULE_SNIFFER = 3            /* a copy of all that the port receives or sends */
};

enum {
  HEDDLE_RULE_COPY = 1 << 0, /* the queue gets a copy, and the frame goes on to later rules and the kernel */
  HEDDLE_RULE_ANY = 1 << 1   /* every frame matches; a normal rule needs either this or a mask */
};

/* Which frames a rule selects. The fields after `kind` are for normal rules only. */
typedef struct heddle_rule_spec {
  size_t size;
  uint32_t kind;     /* HEDDLE_RULE_NORMAL and so on */
  uint16_t priority; /* lower wins */
  uint16_t flags;    /* HEDDLE_RULE_COPY, HEDDLE_RULE_ANY */
  heddle_masked_mac ether_src;
  heddle_masked_mac ether_dst;
  heddle_masked_16 ether_type; /* the one after any VLAN tags */
  heddle_masked_16 vlan;       /* the first tag, with the id in its low 12 bits; any mask requires an 802.1Q tag */
  heddle_masked_32 ip_src;     /* this and all that follow imply IPv4 */
  heddle_masked_32 ip_dst;
  heddle_masked_16 src_port; /* ports need the protocol to be TCP or UDP */
  heddle_masked_16 dst_port;
  heddle_masked_8 ip_protocol;
  uint8_t reserved[6];
} heddle_rule_spec;

#endif
