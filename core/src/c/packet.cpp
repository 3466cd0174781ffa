#include "c/handles.hpp"
#include "packet/engine.hpp"
#include "packet/rule_spec.hpp"

struct heddle_packet_queue : heddle::PacketQueue {
  using PacketQueue::engine;
  using PacketQueue::PacketQueue;
};
struct heddle_rule : heddle::Rule {};

namespace heddle::c {
namespace {

static_assert(sizeof(heddle_packet_counters) == sizeof(PacketCounters), "a counter is missing from one of the APIs");

PacketOptions packet_options_of(const heddle_packet_options* given) {
  const heddle_packet_options known = read_options(given);
  PacketOptions options{.device = known.device ? known.device : "", .max_frame = known.max_frame};
  if (known.receive_slots != 0) options.receive_slots = known.receive_slots;
  if (known.send_slots != 0) options.send_slots = known.send_slots;
  if (known.spare_buffers != 0) options.spare_buffers = known.spare_buffers;
  if (known_flags(known.flags, HEDDLE_PACKET_SEND_ONLY) != 0) options.receive_slots = 0;
  return options;
}

using TakePackets = std::size_t (detail::PacketEngine::*)(std::span<heddle_packet>) noexcept;

std::size_t take_packets(const char* call, heddle_packet_queue* queue, TakePackets take, heddle_packet* packets,
                         std::size_t capacity) noexcept {
  std::size_t count = 0;
  guarded(call, [&] { count = (need(queue, "queue").engine().*take)(need_array(packets, capacity, "packets")); });
  return count;
}

}  // namespace
}  // namespace heddle::c

heddle_code heddle_packet_queue_create(const heddle_context* context, const heddle_packet_options* options,
                                       heddle_packet_queue** queue) {
  return capi::give(__func__, queue, "queue", [&] {
    return new heddle_packet_queue(capi::need(context, "context"), capi::packet_options_of(options));
  });
}

void heddle_packet_queue_destroy(heddle_packet_queue* queue) { delete queue; }

heddle_code heddle_packet_queue_info(const heddle_packet_queue* queue, heddle_packet_info* info) {
  return capi::guarded(__func__, [&] {
    const heddle::PacketInfo& from = capi::need(queue, "queue").info();
    heddle_packet_info known{.provider = from.provider.c_str(),
                             .device = from.device.c_str(),
                             .interface = from.interface.c_str(),
                             .max_frame = from.max_frame,
                             .flags = capi::flag_if(from.emulated, HEDDLE_PACKET_IS_EMULATED) |
                                      capi::flag_if(from.counts_missed, HEDDLE_PACKET_COUNTS_MISSED),
                             .port = from.port};
    std::ranges::copy(from.address, known.address);
    capi::write_result(known, info, "info");
  });
}

heddle_code heddle_rule_parse(const char* text, heddle_rule_spec* spec) {
  return capi::guarded(
      __func__, [&] { capi::write_result(heddle::detail::parse_rule(capi::need_text(text, "text")), spec, "spec"); });
}

heddle_code heddle_rule_create(heddle_packet_queue* queue, const heddle_rule_spec* spec, heddle_rule** rule) {
  return capi::give(__func__, rule, "rule", [&] {
    heddle_packet_queue& target = capi::need(queue, "queue");
    // Checked here too, since the C++ form has no room for unknown flags.
    const heddle_rule_spec known =
        heddle::detail::check_rule(capi::read_options(&capi::need(spec, "spec")), "bad rule");
    return new heddle_rule{target.steer(heddle::detail::cpp_rule(known))};
  });
}

void heddle_rule_destroy(heddle_rule* rule) { delete rule; }

size_t heddle_packet_receive(heddle_packet_queue* queue, heddle_packet* packets, size_t capacity) {
  return capi::take_packets(__func__, queue, &heddle::detail::PacketEngine::receive, packets, capacity);
}

size_t heddle_packet_allocate(heddle_packet_queue* queue, heddle_packet* packets, size_t capacity) {
  return capi::take_packets(__func__, queue, &heddle::detail::PacketEngine::allocate, packets, capacity);
}

heddle_code heddle_packet_send(heddle_packet_queue* queue, heddle_packet* packets, size_t count, size_t* taken) {
  heddle::Sent sent;
  const heddle_code code = capi::guarded(
      __func__, [&] { sent = capi::need(queue, "queue").engine().send(capi::need_array(packets, count, "packets")); });
  if (taken) *taken = sent.count;
  return sent.status.ok() ? code : capi::fail(sent.status);
}

void heddle_packet_release(heddle_packet* packets, size_t count) {
  for (heddle_packet& packet : std::span(packets, packets ? count : 0)) heddle::detail::PacketPool::release(packet);
}

heddle_code heddle_packet_queue_wait_for(heddle_packet_queue* queue, uint64_t limit_ns) {
  if (!queue) return capi::fail_for_null(__func__, "queue");
  return capi::code_of_wait(queue->wait_for(capi::duration_of(limit_ns)));
}

heddle_code heddle_packet_queue_flush(heddle_packet_queue* queue, uint64_t limit_ns) {
  if (!queue) return capi::fail_for_null(__func__, "queue");
  return capi::code_of_wait(queue->flush(capi::duration_of(limit_ns)));
}

heddle_code heddle_packet_queue_descriptor(const heddle_packet_queue* queue, int* descriptor) {
  return capi::guarded(__func__, [&] {
    capi::need(descriptor, "descriptor") = -1;
    *descriptor = capi::need(queue, "queue").descriptor();
  });
}

bool heddle_packet_queue_arm(heddle_packet_queue* queue) {
  return capi::peek(__func__, queue, "queue", [](auto& self) { return self.arm(); });
}

heddle_code heddle_packet_queue_status(heddle_packet_queue* queue) {
  return queue ? capi::code_of_wait(queue->status()) : capi::fail_for_null(__func__, "queue");
}

heddle_code heddle_packet_queue_counters(heddle_packet_queue* queue, heddle_packet_counters* counters) {
  return capi::guarded(__func__, [&] {
    const heddle::PacketCounters from = capi::need(queue, "queue").counters();
    capi::write_result({.received = from.received,
                        .bytes_received = from.bytes_received,
                        .sent = from.sent,
                        .bytes_sent = from.bytes_sent,
                        .missed = from.missed,
                        .oversized = from.oversized,
                        .unsent = from.unsent,
                        .outages = from.outages},
                       counters, "counters");
  });
}
