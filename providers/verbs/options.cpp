#include "options.hpp"

#include <fmt/core.h>

#include <charconv>
#include <string_view>

#include "failure.hpp"

namespace heddle::verbs {
namespace {

std::string_view text(const heddle_host& host, const char* key) {
  const char* value = host.setting(&host, key);
  if (!value) throw Failure(HEDDLE_CAUSE_SETTING, fmt::format("the core is too old to have the setting {}", key));
  return value;
}

std::uint32_t number(const heddle_host& host, const char* key) {
  const std::string value(text(host, key));
  const char* end = value.data() + value.size();
  std::uint32_t result = 0;
  if (const auto parsed = std::from_chars(value.data(), end, result); parsed.ec != std::errc{} || parsed.ptr != end) {
    throw Failure(HEDDLE_CAUSE_SETTING, fmt::format("{} is \"{}\", which is no number below 2^32", key, value));
  }
  return result;
}

std::optional<std::uint32_t> number_or_auto(const heddle_host& host, const char* key) {
  if (text(host, key) == "auto") return std::nullopt;
  return number(host, key);
}

}  // namespace

Options Options::read(const heddle_host& host) {
  return {.path = std::string(text(host, "verbs.path")),
          .device = std::string(text(host, "verbs.device")),
          .odp = std::string(text(host, "memory.odp")),
          .relaxed_ordering = std::string(text(host, "memory.relaxed_ordering")),
          .port = number_or_auto(host, "verbs.port"),
          .gid_index = number_or_auto(host, "verbs.gid_index"),
          .pkey = number_or_auto(host, "verbs.pkey"),
          .mtu = number_or_auto(host, "verbs.mtu"),
          .inline_bytes = number(host, "verbs.inline"),
          .service_level = number(host, "verbs.service_level"),
          .traffic_class = number_or_auto(host, "verbs.traffic_class"),
          .ece = text(host, "verbs.ece") == "true",
          .lanes = number_or_auto(host, "verbs.lanes"),
          .send_queue = number(host, "verbs.send_queue"),
          .receive_queue = number_or_auto(host, "verbs.receive_queue"),
          .receive_slots = number_or_auto(host, "verbs.receive_slots"),
          .completion_queue = number_or_auto(host, "verbs.completion_queue"),
          .message_size = number(host, "verbs.message_size"),
          .ack_timeout = number(host, "verbs.ack_timeout"),
          .retries = number(host, "verbs.retries")};
}

}  // namespace heddle::verbs
