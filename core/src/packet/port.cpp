#include "packet/port.hpp"

#include <algorithm>

#include "base/failure.hpp"
#include "common/descriptor.hpp"
#include "config/values.hpp"
#include "plugin/extension.hpp"

namespace heddle::detail {
namespace {

constexpr std::size_t most_packet_slots = 32768;
constexpr std::size_t most_spare_buffers = 1 << 20;
constexpr std::size_t longest_frame = 65535;

void check_packet_options(const PacketOptions& options) {
  const auto check = [](const char* name, std::size_t value, std::size_t least, std::size_t most) {
    if (value >= least && value <= most) return;
    raise(Code::invalid_argument, "a packet queue's {} must be from {} to {}, not {}", name, least, most, value);
  };
  check("receive_slots", options.receive_slots, 0, most_packet_slots);
  check("send_slots", options.send_slots, 1, most_packet_slots);
  check("spare_buffers", options.spare_buffers, 0, most_spare_buffers);
  if (options.max_frame != 0) check("max_frame", options.max_frame, shortest_frame, longest_frame);
}

bool is_whole(const heddle_packets& calls) {
  return calls.open && calls.register_pool && calls.close && calls.add_rule && calls.remove_rule && calls.fill &&
         calls.send && calls.receive && calls.reap && calls.wait_descriptor && calls.arm && calls.failure &&
         calls.count;
}

/// The first entry of the preference that has the extension.
std::pair<std::string, heddle_packets> find_packet_provider(Catalog& catalog) {
  std::vector<std::string> problems;
  for (const std::string& entry : catalog.preference()) {
    heddle_packets calls{};
    try {
      calls = extension_of<heddle_packets>(catalog.table_of(entry), HEDDLE_PACKETS);
    } catch (const Error& error) {
      problems.emplace_back(error.what());
      continue;
    }
    if (is_whole(calls)) return {entry, calls};
    if (calls.size != 0) raise(Code::provider_error, "the provider {} lacks a call of its packet extension", entry);
    problems.push_back(entry + " has no flow steering");
  }
  raise(Code::provider_unavailable, "cannot open a packet queue, which needs the provider verbs: {}",
        join(problems, "; "));
}

std::string remedy_for_long_frames(const PacketInfo& info, const PacketOptions& options) {
  if (options.max_frame != 0) return "Raise its max_frame";
  if (info.interface.empty()) return "The MTU of " + info.device + " is unknown here, so set the queue's max_frame";
  return "Raise the MTU of " + info.interface + " (ip link set), and open the queue again";
}

}  // namespace

PacketPort::PacketPort(std::shared_ptr<Environment> context, const PacketOptions& options)
    : environment(std::move(context)) {
  check_packet_options(options);
  std::tie(info.provider, calls) = find_packet_provider(environment->catalog());
  const std::string variant = variant_of(info.provider);
  const heddle_port_params params{.size = sizeof params,
                                  .host = &environment->host(),
                                  .variant = variant.c_str(),
                                  .device = options.device.c_str(),
                                  .max_frame = options.max_frame,
                                  .receive_slots = static_cast<std::uint32_t>(options.receive_slots),
                                  .send_slots = static_cast<std::uint32_t>(options.send_slots)};
  heddle_port* opened = nullptr;
  heddle_port_facts facts{.size = sizeof facts};
  heddle_error error{};
  reserve_standard_descriptors();
  if (calls.open(&params, &opened, &facts, &error) != HEDDLE_OK) {
    throw Error(provider_failure(error, "cannot open a packet queue"));
  }
  handle = {opened, calls.close};
  if (facts.max_frame < shortest_frame || facts.max_frame > longest_frame) {
    raise(Code::provider_error, "the provider {} breaks the plugin ABI: max_frame is {}", info.provider,
          facts.max_frame);
  }
  info.device = or_empty(facts.device);
  info.interface = or_empty(facts.interface);
  info.port = facts.number;
  std::ranges::copy(facts.address, info.address.begin());
  info.max_frame = facts.max_frame;
  info.emulated = (facts.flags & HEDDLE_PORT_EMULATED) != 0;
  info.counts_missed = (facts.flags & HEDDLE_PORT_COUNTS_MISSED) != 0;

  const std::size_t count = options.receive_slots + options.send_slots + options.spare_buffers;
  pool.reset(new PacketPool(count, info.max_frame, remedy_for_long_frames(info, options)));
  if (calls.register_pool(opened, pool->bytes().data(), pool->bytes().size(), &error) != HEDDLE_OK) {
    throw Error(provider_failure(error, fmt::format("cannot open a packet queue with {} buffers", count)));
  }
}

}  // namespace heddle::detail
