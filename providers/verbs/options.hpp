// The settings that the plugin reads, and the log.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "heddle/provider.h"

namespace heddle::verbs {

/// An empty optional stands for "auto".
struct Options {
  std::string path;
  std::string device;
  std::string odp;  ///< memory.odp
  std::string relaxed_ordering;
  std::optional<std::uint32_t> port;
  std::optional<std::uint32_t> gid_index;
  std::optional<std::uint32_t> pkey;
  std::optional<std::uint32_t> mtu;
  std::uint32_t inline_bytes = 0;
  std::uint32_t service_level = 0;
  std::optional<std::uint32_t> traffic_class;
  bool ece = false;
  std::optional<std::uint32_t> lanes;
  std::uint32_t send_queue = 0;
  std::optional<std::uint32_t> receive_queue;
  std::optional<std::uint32_t> receive_slots;
  std::optional<std::uint32_t> completion_queue;
  std::uint32_t message_size = 0;
  std::uint32_t ack_timeout = 0;
  std::uint32_t retries = 0;

  /// Throws `Failure`.
  static Options read(const heddle_host& host);
};

class Log {
 public:
  explicit Log(const heddle_host& host) noexcept : host_(&host) {}

  void debug(const std::string& message) const noexcept { host_->log(host_, HEDDLE_LOG_DEBUG, message.c_str()); }
  void info(const std::string& message) const noexcept { host_->log(host_, HEDDLE_LOG_INFO, message.c_str()); }
  void warn(const std::string& message) const noexcept { host_->log(host_, HEDDLE_LOG_WARNING, message.c_str()); }

 private:
  const heddle_host* host_;
};

}  // namespace heddle::verbs
