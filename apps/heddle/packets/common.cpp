#include "packets/common.hpp"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <array>

#include "cli/values.hpp"
#include "common/json.hpp"
#include "common/text.hpp"
#include "process/interrupt.hpp"

namespace heddle::app::packets {

namespace {

void report(const PacketInfo& info, const PacketCounters& counters, const Json& figures, bool json) {
  if (counters.outages > 0) note("warning: the link went down, so frames may have been lost");
  if (!json) return;
  Json all{{"schema", schema},          {"device", info.device},
           {"port", info.port},         {"interface", info.interface},
           {"emulated", info.emulated}, {"outages", counters.outages}};
  all.update(figures);
  emit(document(all));
}

}  // namespace

std::vector<Option> PortOptions::describe() {
  const auto name_device = [this](Text text) {
    if (text.empty()) throw_usage("expected the name of a device or its interface");
    queue.device = text;
  };
  std::vector<Option> options = settings.describe();
  options.push_back({"-d,--device", "NAME", "The card, or its network interface (the first that can)", name_device});
  options.push_back({"--max-frame", "BYTES", "The longest frame (the interface's MTU and 18)",
                     [this](Text text) { queue.max_frame = parse_count(text, 60, UINT16_MAX); }});
  options.push_back({"--json", "", "Print the counts as one JSON document", [this](Text) { json = true; }});
  return options;
}

std::string place_of(const PacketInfo& info) {
  return fmt::format("{} port {}{}", info.device, info.port, info.interface.empty() ? "" : " (" + info.interface + ")");
}

void sleep_on(int descriptor, Clock::time_point deadline) {
  using namespace std::chrono_literals;
  const auto left = std::clamp<std::chrono::nanoseconds>(deadline - Clock::now(), 0ns, 1h);
  const timespec timeout{.tv_sec = left / 1s, .tv_nsec = (left % 1s).count()};
  std::array<pollfd, 2> watched{{{descriptor, POLLIN}, {interrupt_descriptor(), POLLIN}}};
  ::ppoll(watched.data(), watched.size(), &timeout, nullptr);
}

Clock::duration in_seconds(double seconds) {
  constexpr double century = 100 * 365 * 86400.0;
  return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(std::clamp(seconds, 0.0, century)));
}

void report_capture(PacketQueue& queue, bool json) {
  const PacketCounters counters = queue.counters();
  const bool counts = queue.info().counts_missed;
  note(fmt::format("{} frames captured, {} bytes; {} by the port for want of a buffer, {} oversized", counters.received,
                   counters.bytes_received,
                   counts ? fmt::format("{} missed", counters.missed) : "uncounted ones missed", counters.oversized));
  const Json figures{{"frames", counters.received},
                     {"bytes", counters.bytes_received},
                     {"missed", counts ? Json(counters.missed) : Json()},
                     {"oversized", counters.oversized}};
  report(queue.info(), counters, figures, json);
}

void report_replay(PacketQueue& queue, bool json) {
  const PacketCounters counters = queue.counters();
  note(fmt::format("{} frames sent on {}, {} bytes", counters.sent, place_of(queue.info()), counters.bytes_sent));
  report(queue.info(), counters, {{"frames", counters.sent}, {"bytes", counters.bytes_sent}}, json);
}

}  // namespace heddle::app::packets
