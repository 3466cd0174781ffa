#include "output/table.hpp"

#include <fmt/core.h>

#include "common/text.hpp"
#include "output/words.hpp"

namespace heddle::app {

std::string table_heading(const Report& report) {
  std::string text =
      fmt::format("{} {} from {} to {}: provider {}, path {}, device {}\n", report.test, name_of(report.op),
                  report.client_host, report.server_host, report.provider, report.path, report.device);
  if (report.emulated) text += emulation_warning;
  if (is_pingpong(report)) {
    text +=
        fmt::format("Latency is {}.\n{:>12} {:>12} {:>11} {:>11} {:>11} {:>11} {:>11}\n", latency_meaning(report.op),
                    "bytes", "iterations", "mean us", "p50 us", "p99 us", "p99.9 us", "max us");
  } else {
    text += fmt::format("Depth {}, buffers {}; 1 MB is 10^6 bytes.\n{:>12} {:>12} {:>12} {:>12} {:>13} {:>12} {:>12}\n",
                        report.depth, name_of(report.buffers), "bytes", "iterations", "seconds", "MB/s", "messages/s",
                        "cache hits", "misses");
  }
  return printable(text);
}

std::string table_row(const Report& report, const Result& result) {
  std::string text = fmt::format("{:>12} {:>12}", result.bytes, result.iterations);
  if (const auto& latency = result.latency) {
    for (const double value : {latency->mean, latency->p50, latency->p99, latency->p999, latency->max}) {
      text += fmt::format(" {:>11.3f}", microseconds(value));
    }
  } else {
    text += fmt::format(" {:>12.6f} {:>12.3f} {:>13.1f}", result.seconds, megabytes(result.bytes_per_second()),
                        result.messages_per_second());
  }
  if (const auto& cache = result.cache) text += fmt::format(" {:>12} {:>12}", cache->hits, cache->misses);
  return text + remarks(report.emulated, result.verified) + "\n";
}

std::string table(const Report& report) {
  std::string text = table_heading(report);
  for (const Result& result : report.results) text += table_row(report, result);
  return text;
}

}  // namespace heddle::app
