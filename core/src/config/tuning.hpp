#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <limits>
#include <string>

#include "heddle/options.hpp"
#include "heddle/settings.hpp"

namespace heddle::detail {

/// The core's own settings, as numbers.
struct Tuning {
  explicit Tuning(const Settings& settings)
      : connect_timeout(number(settings, "connect.timeout")),
        close_timeout(number(settings, "close.timeout")),
        revoke_timeout(std::min<std::size_t>(number(settings, "revoke.timeout"), no_timeout.count())),
        grace(number(settings, "peer.grace")),
        peer_timeout(number(settings, "peer.timeout")),
        listen_silence(number(settings, "listen.silence")),
        spin(number(settings, "wait.spin")),
        listen_pending(number(settings, "listen.pending")),
        mailbox(number(settings, "worker.mailbox")),
        rendezvous_threshold(number(settings, "protocol.rendezvous_threshold")),
        unexpected_budget(number(settings, "protocol.unexpected_budget")),
        leftover_budget(number(settings, "protocol.leftover_budget")),
        offers(number(settings, "protocol.offers")),
        backlog(number(settings, "protocol.backlog")),
        transfer_limit(number(settings, "protocol.transfer_limit")),
        rail_count(number(settings, "rails.count")),
        stripe_threshold(number(settings, "rails.stripe_threshold")),
        rail_silence(number(settings, "rails.silence")),
        interfaces(settings.get("tcp.interfaces")),
        registers_reused(settings.get("memory.copy_limit") == "auto"),
        copy_limit(registers_reused ? usual_copy_limit : number(settings, "memory.copy_limit")),
        staging_budget(number(settings, "memory.staging_budget")),
        cache_budget(number(settings, "memory.cache_budget")),
        cache_entries(number(settings, "memory.cache_entries")),
        pool_spare(number(settings, "memory.pool_spare")),
        huge_pages(settings.get("memory.huge_pages") == "true"),
        relaxed_ordering(settings.get("memory.relaxed_ordering") != "false"),
        one_sided(settings.get("protocol.one_sided") == "true"),
        encrypts(settings.get("security.encrypt") == "true"),
        is_open(settings.get("security.open") == "true") {}

  static constexpr std::size_t automatic = std::numeric_limits<std::size_t>::max();

  std::chrono::nanoseconds connect_timeout;
  std::chrono::nanoseconds close_timeout;
  std::chrono::nanoseconds revoke_timeout;
  std::chrono::nanoseconds grace;
  std::chrono::nanoseconds peer_timeout;
  std::chrono::nanoseconds listen_silence;
  std::chrono::nanoseconds spin;
  std::size_t listen_pending;
  std::size_t mailbox;
  std::size_t rendezvous_threshold;
  std::size_t unexpected_budget;
  std::size_t leftover_budget;
  std::size_t offers;
  std::size_t backlog;
  std::size_t transfer_limit;
  std::size_t rail_count;
  std::size_t stripe_threshold;
  std::chrono::nanoseconds rail_silence;
  std::string interfaces;
  bool registers_reused;  ///< Even within the copy limit.
  std::size_t copy_limit;
  std::size_t staging_budget;
  std::size_t cache_budget;
  std::size_t cache_entries;
  std::size_t pool_spare;
  bool huge_pages;
  bool relaxed_ordering;
  bool one_sided;
  bool encrypts;
  bool is_open;

 private:
  static constexpr std::size_t usual_copy_limit = 65536;

  /// "auto" sets no limit of its own.
  static std::size_t number(const Settings& settings, std::string_view key) {
    const std::string& value = settings.get(key);
    return value == "auto" ? automatic : std::stoull(value);
  }
};

}  // namespace heddle::detail
