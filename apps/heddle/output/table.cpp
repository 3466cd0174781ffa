#include "output/table.hpp"

#include <fmt/core.h>

#include <utility>

#include "common/text.hpp"
#include "output/words.hpp"

namespace heddle::app {

namespace {

std::string options_text_of(const Report& report) {
  std::string text = is_pingpong(report) ? fmt::format("Latency is {}", latency_meaning(report.op))
                                         : fmt::format("Depth {}, buffers {}", report.depth, name_of(report.buffers));
  if (report.working_set != 0) text += ", working set " + size_text(report.working_set);
  if (report.atomic) text += fmt::format(", {}", name_of(*report.atomic));
  if (report.threads > 1) text += fmt::format(", {} threads", report.threads);
  if (report.connections > 1) text += fmt::format(", {} connections a thread", report.connections);
  if (report.bidirectional) text += ", both directions added up";
  if (report.events) text += ", sleeping on events";
  return text;
}

}  // namespace

std::string preamble(const Report& report, bool gbits) {
  std::string text = fmt::format("provider {}, path {}, device {}", report.provider, report.path, report.device);
  const char* separator = "\n";
  for (const Detail& detail : report.details) {
    // That count is not yet known when a heading is printed.
    if (detail.name != "rails")
      text += fmt::format("{}{} {}", std::exchange(separator, ", "), detail.name, detail.value);
  }
  text += "\n";
  if (const std::string gpus = gpus_sentence(report); !gpus.empty()) {
    text += gpus + "\nA side is direct if its card reached the GPU, and staged if bytes went through pinned buffers.\n";
  }
  if (report.emulated) text += emulation_warning;
  const std::string_view unit = gbits ? "; 1 Gbit is 10^9 bits" : "; 1 MB is 10^6 bytes";
  return printable(fmt::format("{}{}{}.\n", text, options_text_of(report), is_pingpong(report) ? "" : unit));
}

std::string table_heading(const Report& report, bool gbits) {
  std::string text = printable(
      fmt::format("{} {} from {} to {}: ", report.test, name_of(report.op), report.client_host, report.server_host));
  text += preamble(report, gbits) + fmt::format("{:>11} {:>11}", "bytes", "iterations");
  if (is_pingpong(report)) {
    text += fmt::format(" {:>10} {:>10} {:>10} {:>10} {:>10}", "mean us", "p50 us", "p99 us", "p99.9 us", "max us");
  } else {
    text += fmt::format(" {:>11} {:>12} {:>13} {:>11} {:>8}", "seconds", rate_unit(gbits), "messages/s", "cache hits",
                        "misses");
  }
  return text + fmt::format(" {:>11} {:>11}\n", "client CPU", "server CPU");
}

std::string table_ending(const Report& report) {
  return report.rails.empty() ? "" : printable(rails_sentence(report) + "\n");
}

std::string table_row(const Report& report, const Result& result, bool gbits) {
  std::string text = fmt::format("{:>11} {:>11}", result.bytes, result.iterations);
  if (const auto& latency = result.latency) {
    for (const double value : {latency->mean, latency->p50, latency->p99, latency->p999, latency->max}) {
      text += fmt::format(" {:>10.3f}", microseconds(value));
    }
  } else {
    text += fmt::format(" {:>11.6f} {:>12} {:>13.1f}", result.seconds, rate_text(result.bytes_per_second(), gbits),
                        result.messages_per_second());
  }
  if (const auto& cache = result.cache) text += fmt::format(" {:>11} {:>8}", cache->hits, cache->misses);
  text += fmt::format(" {:>10.0f}% {:>10.0f}%", result.cpu.client, result.cpu.server);
  return text + remarks(report, result) + "\n";
}

}  // namespace heddle::app
