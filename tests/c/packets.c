/* Packet queues. These run only when they are named, on the devices of tests/packets/host.toml. */
#include <poll.h>

#include "rig.h"

static heddle_packet_queue* queue_with(heddle_packet_options options) {
  heddle_context* context = context_with("provider", "verbs");
  heddle_packet_queue* queue;
  options.size = sizeof options;
  OK(heddle_packet_queue_create(context, &options, &queue));
  heddle_context_destroy(context);
  return queue;
}

TEST(frames_reach_the_queue_whose_rule_they_match) {
  heddle_packet_queue* sender =
      queue_with((heddle_packet_options){.device = "alpha", .send_slots = 2, .flags = HEDDLE_PACKET_SEND_ONLY});
  heddle_packet_queue* receiver = queue_with((heddle_packet_options){.device = "beta", .receive_slots = 1});
  heddle_rule_spec spec = {.size = sizeof spec};
  heddle_rule* rule;
  OK(heddle_rule_parse("ether type 0x0707", &spec));
  CHECK_EQUAL(spec.ether_type.value, 0x0707);
  FAILS(heddle_rule_create(sender, &spec, &rule), INVALID_ARGUMENT, "no receive slots");
  OK(heddle_rule_create(receiver, &spec, &rule));
  struct pollfd watched = {.events = POLLIN};
  OK(heddle_packet_queue_descriptor(receiver, &watched.fd));
  CHECK(heddle_packet_queue_arm(receiver));
  PENDING(heddle_packet_queue_wait_for(receiver, 0));

  heddle_packet packets[3];
  size_t taken;
  CHECK_EQUAL(heddle_packet_allocate(sender, packets, 3), 3);
  for (size_t index = 0; index < 3; ++index)
    memset(packets[index].data, index == 0 ? 6 : 7, packets[index].length = 80);
  FAILS(heddle_packet_send(sender, packets, 3, &taken), FULL, "");
  CHECK(taken == 2 && !packets[1].data);
  OK(heddle_packet_queue_wait_for(sender, PATIENCE));
  packets[2].length = 1519;
  FAILS(heddle_packet_send(sender, &packets[2], 1, &taken), INVALID_ARGUMENT, "1519 bytes is longer than the 1518");
  packets[2].length = 90;
  OK(heddle_packet_send(sender, &packets[2], 1, NULL));
  OK(heddle_packet_queue_flush(sender, UINT64_MAX));

  CHECK_EQUAL(poll(&watched, 1, 60000), 1);
  CHECK_EQUAL(heddle_packet_receive(receiver, packets, 3), 1);
  heddle_packet_counters counters = {.size = sizeof counters};
  OK(heddle_packet_queue_counters(receiver, &counters));
  CHECK(counters.received == 1 && counters.bytes_received == 80 && counters.missed == 1);
  OK(heddle_packet_queue_counters(sender, &counters));
  CHECK(counters.sent == 3 && counters.bytes_sent == 250);
  OK(heddle_packet_queue_status(receiver));

  heddle_packet_queue_destroy(sender);
  heddle_packet_queue_destroy(receiver);
  CHECK(packets[0].length == 80 && ((const char*)packets[0].data)[79] == 7);
  heddle_packet_release(packets, 3);
  CHECK(!packets[0].data);
  heddle_rule_destroy(rule);
}

TEST(a_queue_describes_its_port_and_refuses_what_it_does_not_know) {
  heddle_packet_queue* queue = queue_with((heddle_packet_options){.device = "soft2", .max_frame = 2000});
  heddle_packet_info info = {.size = sizeof info};
  OK(heddle_packet_queue_info(queue, &info));
  CHECK_TEXT(info.provider, "verbs");
  CHECK_TEXT(info.device, "jumbo");
  CHECK_TEXT(info.interface, "soft2");
  CHECK(info.port == 1 && info.max_frame == 2000 && info.address[5] == 3);
  CHECK_EQUAL(info.flags, HEDDLE_PACKET_IS_EMULATED | HEDDLE_PACKET_COUNTS_MISSED);

  heddle_rule_spec spec = {.size = sizeof spec, .flags = 4};
  heddle_rule* rule;
  FAILS(heddle_rule_create(queue, &spec, &rule), INVALID_ARGUMENT, "unknown flag");
  spec = (heddle_rule_spec){.size = sizeof spec, .reserved = {1}};
  FAILS(heddle_rule_create(queue, &spec, &rule), INVALID_ARGUMENT, "reserved");
  spec = (heddle_rule_spec){.size = sizeof spec};
  FAILS(heddle_rule_create(queue, &spec, &rule), INVALID_ARGUMENT, "it selects nothing");
  spec.flags = HEDDLE_RULE_ANY;
  OK(heddle_rule_create(queue, &spec, &rule));
  heddle_rule_destroy(rule);
  FAILS(heddle_rule_create(queue, NULL, &rule), INVALID_ARGUMENT, "spec is NULL");
  FAILS(heddle_rule_parse("udp dst", &spec), INVALID_ARGUMENT, "after 'dst'");
  FAILS(heddle_packet_send(queue, NULL, 1, NULL), INVALID_ARGUMENT, "packets is NULL");
  CHECK_EQUAL(heddle_packet_receive(queue, NULL, 1), 0);
  CHECK_CONTAINS(heddle_last_error(), "heddle_packet_receive: packets is NULL");
  heddle_packet_queue_destroy(queue);
}
