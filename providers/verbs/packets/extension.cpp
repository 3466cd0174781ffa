#include "packets/extension.hpp"

#include <memory>

#include "packets/port.hpp"

namespace heddle::verbs::packets {
namespace {

Port& as_port(heddle_port* port) noexcept { return *static_cast<Port*>(port); }

constexpr heddle_packets make_table() noexcept {
  heddle_packets calls{.size = sizeof calls};
  calls.open = [](const heddle_port_params* params, heddle_port** port, heddle_port_facts* facts, heddle_error* error) {
    return guarded(error, [&] {
      *port = std::make_unique<Port>(*params).release();
      as_port(*port).describe(*facts);
    });
  };
  calls.register_pool = [](heddle_port* port, void* data, std::size_t length, heddle_error* error) {
    return guarded(error, [&] { as_port(port).register_pool({static_cast<std::byte*>(data), length}); });
  };
  calls.close = [](heddle_port* port) { delete &as_port(port); };
  calls.add_rule = [](heddle_port* port, const heddle_rule_spec* spec, heddle_flow** flow, heddle_error* error) {
    return guarded(error, [&] { *flow = reinterpret_cast<heddle_flow*>(as_port(port).add_rule(*spec)); });
  };
  calls.remove_rule = [](heddle_port* port, heddle_flow* flow) {
    as_port(port).remove_rule(reinterpret_cast<ibv_flow*>(flow));
  };
  calls.fill = [](heddle_port* port, void* const* buffers, std::size_t count) { as_port(port).fill({buffers, count}); };
  calls.send = [](heddle_port* port, const heddle_packet* packets, std::size_t count) {
    as_port(port).send({packets, count});
  };
  calls.receive = [](heddle_port* port, std::uint32_t* lengths, std::size_t capacity) {
    return as_port(port).receive({lengths, capacity});
  };
  calls.reap = [](heddle_port* port) { return as_port(port).reap(); };
  calls.wait_descriptor = [](heddle_port* port) { return as_port(port).descriptor(); };
  calls.arm = [](heddle_port* port, std::uint32_t wake_for) { as_port(port).arm(wake_for); };
  calls.failure = [](heddle_port* port) { return as_port(port).failure(); };
  calls.count = [](heddle_port* port, heddle_port_counters* counters) { as_port(port).count(*counters); };
  return calls;
}

}  // namespace

const heddle_packets& table() noexcept {
  static constexpr heddle_packets calls = make_table();
  return calls;
}

}  // namespace heddle::verbs::packets
