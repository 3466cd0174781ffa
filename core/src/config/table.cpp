#include "config/table.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <vector>

#include "base/failure.hpp"
#include "config/values.hpp"

namespace heddle::detail {
namespace {

constexpr std::uint64_t kib = 1024;
constexpr std::uint64_t mib = 1024 * kib;
constexpr std::uint64_t gib = 1024 * mib;
constexpr std::uint64_t millisecond = 1'000'000;
constexpr std::uint64_t second = 1000 * millisecond;
constexpr std::uint64_t day = 86'400 * second;

// The bundled providers' settings are here too, so that they are checked without loading a plugin.
constexpr auto table = std::to_array<Setting>({
    {"provider", Kind::providers, "auto"},
    {"plugin.path", Kind::folders, ""},
    {"log.level", Kind::choice, "warning", "debug|info|warning|error|off"},

    {"connect.timeout", Kind::time, "30s", "", millisecond, day},
    {"close.timeout", Kind::time, "10s", "", millisecond, day},
    {"revoke.timeout", Kind::time, "auto", "auto", millisecond, day},
    {"peer.grace", Kind::time, "1s", "", millisecond, 3600 * second},
    {"peer.timeout", Kind::time, "30s", "", 2 * second, 3600 * second},
    {"listen.pending", Kind::count, "256", "", 1, 65536},
    {"listen.silence", Kind::time, "2s", "", millisecond, day},
    {"wait.spin", Kind::time, "200us", "", 0, day},
    {"worker.mailbox", Kind::count, "1024", "", 1, 1 << 20},

    {"security.secret", Kind::secret, ""},
    {"security.secret_file", Kind::text, ""},
    {"security.encrypt", Kind::boolean, "true"},
    {"security.open", Kind::boolean, "false"},

    {"protocol.rendezvous_threshold", Kind::size, "auto", "auto", 0, gib},
    {"protocol.one_sided", Kind::boolean, "true"},
    {"protocol.unexpected_budget", Kind::size, "4MiB", "", 4 * kib, gib},
    {"protocol.leftover_budget", Kind::size, "256MiB", "", 0, 1024 * gib},
    {"protocol.offers", Kind::count, "131072", "", 1, 1 << 24},
    {"protocol.backlog", Kind::count, "131072", "", 1, 1 << 24},
    {"protocol.transfer_limit", Kind::size, "1MiB", "", 4 * kib, gib},
    {"memory.copy_limit", Kind::size, "auto", "auto", 0, gib},
    {"memory.staging_budget", Kind::size, "64MiB", "", 256 * kib, 64 * gib},
    {"memory.cache", Kind::choice, "auto", "auto|manual|off"},
    {"memory.cache_budget", Kind::size, "auto", "auto", 0, 65536 * gib},
    {"memory.cache_entries", Kind::count, "auto", "auto", 1, 1 << 24},
    {"memory.pool_spare", Kind::size, "64MiB", "", 0, 65536 * gib},
    {"memory.huge_pages", Kind::boolean, "true"},
    {"memory.odp", Kind::choice, "auto", "auto|on|off"},
    {"memory.relaxed_ordering", Kind::boolean, "auto", "auto"},
    {"memory.domain", Kind::plugin, "cuda"},
    {"memory.direct", Kind::choice, "auto", "auto|off"},

    {"rails.count", Kind::count, "auto", "auto", 1, 8},
    {"rails.stripe_threshold", Kind::size, "128KiB", "", 16 * kib, gib},
    {"rails.silence", Kind::time, "500ms", "", 5 * millisecond, 60 * second},

    {"shm.ring_size", Kind::size, "512KiB", "", 64 * kib, 8 * mib},
    {"shm.cross_memory", Kind::choice, "auto", "auto|on|off"},

    {"tcp.interfaces", Kind::interfaces, ""},

    {"verbs.path", Kind::choice, "auto", "auto|mlx5|generic"},
    {"verbs.device", Kind::device, ""},
    {"verbs.port", Kind::count, "auto", "auto", 1, 255},
    {"verbs.gid_index", Kind::count, "auto", "auto", 0, 255},
    {"verbs.pkey", Kind::count, "auto", "auto", 1, 65535},
    {"verbs.mtu", Kind::choice, "auto", "auto|256|512|1024|2048|4096"},
    {"verbs.inline", Kind::size, "220", "", 0, 956},
    {"verbs.service_level", Kind::count, "0", "", 0, 15},
    {"verbs.traffic_class", Kind::count, "auto", "auto", 0, 255},
    {"verbs.ece", Kind::boolean, "true"},
    {"verbs.lanes", Kind::count, "auto", "auto", 1, 4},
    {"verbs.send_queue", Kind::count, "256", "", 16, 8192},
    {"verbs.receive_queue", Kind::count, "auto", "auto", 16, 16384},
    {"verbs.receive_slots", Kind::count, "auto", "auto", 4, 1023},
    {"verbs.completion_queue", Kind::count, "auto", "auto", 64, 1 << 22},
    {"verbs.message_size", Kind::size, "8208", "", 256, mib},
    {"verbs.ack_timeout", Kind::count, "18", "", 1, 31},
    {"verbs.retries", Kind::count, "7", "", 0, 7},

    {"ofi.endpoint", Kind::choice, "auto", "auto|msg|rdm"},
    {"ofi.device", Kind::device, ""},
    {"ofi.message_size", Kind::size, "auto", "auto", 256, mib},
    {"ofi.receive_slots", Kind::count, "auto", "auto", 4, 1023},
});

}  // namespace

std::span<const Setting> all_settings() noexcept { return table; }

std::string_view owner_of(std::string_view key) noexcept {
  constexpr std::string_view section = "plugin.";
  constexpr std::string_view letters = "_abcdefghijklmnopqrstuvwxyz0123456789";
  if (!key.starts_with(section)) return {};
  key.remove_prefix(section.size());
  const std::string_view name = key.substr(0, key.find_first_not_of(letters.substr(1)));
  const std::string_view rest = key.substr(name.size());
  const bool is_sound = rest.size() > 1 && rest[0] == '.' && rest.find_first_not_of(letters, 1) == rest.npos;
  return is_sound && name != "path" && std::ranges::count(bundled_plugins, name) == 0 ? name : std::string_view();
}

void check_key(std::string_view key, std::string_view origin) {
  if (owner_of(key).empty()) setting_index(key, origin);
}

std::string variable_name(std::string_view key) {
  std::string name = "HEDDLE_";
  for (const unsigned char c : key) name += c == '.' ? '_' : static_cast<char>(std::toupper(c));
  return name;
}

std::size_t setting_index(std::string_view key, std::string_view origin) {
  const std::string plain = lower(trim(key));
  const auto found = std::ranges::find(table, plain, &Setting::key);
  if (found == table.end()) {
    const bool is_misplaced = plain.ends_with(".provider");
    std::string hint = nearest_setting(plain, lower);
    if (is_misplaced) hint += " In a file it goes above the first [section]";
    if (plain.starts_with("plugin.")) hint += " (A third party's keys are plugin.NAME.KEY, with no _ in NAME.)";
    raise(Code::invalid_setting, "{}: unknown setting \"{}\"{}", origin, printable(key), hint);
  }
  return static_cast<std::size_t>(found - table.begin());
}

std::string nearest_setting(std::string_view name, std::string (*spell)(std::string_view)) {
  std::vector<std::string> names;
  std::vector<std::string> misplaced;
  for (const Setting& setting : table) {
    names.push_back(spell(setting.key));
    const std::size_t length = setting.key.size() - (setting.key.find('.') + 1);
    const std::string_view last = std::string_view(names.back()).substr(names.back().size() - length);
    if (name == last || name.ends_with("." + std::string(last)) || name.ends_with("_" + std::string(last))) {
      misplaced.push_back(names.back());
    }
  }
  // A slip of two letters is likelier than the right word in the wrong section.
  const bool is_slip = edit_distance(name, nearest(name, names)) <= 2;
  if (!is_slip && !misplaced.empty()) return ". Did you mean " + nearest(name, misplaced) + "?";
  const std::string near = suggestion(name, names);
  return near.empty() ? ". The nearest is " + nearest(name, names) + ", and `heddle config` lists them all" : near;
}

}  // namespace heddle::detail
