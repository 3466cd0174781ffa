// The metrics page.
#include <bit>
#include <cmath>
#include <map>

#include "rpc/failure.hpp"
#include "rpc/figures.hpp"

namespace heddle::rpc {
namespace {

using detail::Figures;
using detail::MethodFigures;

/// From a microsecond to about a minute.
constexpr std::size_t bounded_buckets = 27;

/// The length of the UTF-8 character that `text` starts with, or 0 if it is not well formed.
std::size_t character_length(std::string_view text) noexcept {
  const int ones = std::countl_one(static_cast<unsigned char>(text[0]));
  if (ones == 0) return 1;
  if (ones == 1 || ones > 4 || text.size() < static_cast<std::size_t>(ones)) return 0;
  std::uint32_t code = text[0] & (0x7f >> ones);
  for (const char next : text.substr(1, ones - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  constexpr std::array<std::uint32_t, 3> least{0x80, 0x800, 0x10000};
  return code >= least[ones - 2] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? ones : 0;
}

/// NAME="VALUE". The format has escapes for three characters. Other controls, and bytes that are not UTF-8, are
/// spelled.
std::string label(std::string_view name, std::string_view value) {
  std::string text = fmt::format("{}=\"", name);
  while (!value.empty()) {
    const auto first = static_cast<unsigned char>(value[0]);
    const std::size_t length = character_length(value);
    if (first == '\n') {
      text += "\\n";
    } else if (length == 0 || first < ' ') {
      text += fmt::format("\\\\x{:02x}", first);
    } else {
      if (first == '"' || first == '\\') text += '\\';
      text += value.substr(0, length);
    }
    value.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return text + '"';
}

/// The families of one side. Samples with the same labels are added together.
class Section {
 public:
  Section(Figures::Side side, std::span<const Metrics> sources) : is_server_(side == Figures::Side::server) {
    for (const Metrics& source : sources) {
      if (const Figures* figures = Figures::of(source); figures && figures->side == side) add(*figures);
    }
  }

  std::string text() {
    if (owners_.empty()) return {};
    write_outcomes();
    write_latencies();
    write_totals("open_calls", "gauge", "Calls that count against max_calls.", &Owner::calls);
    if (is_server_) write_totals("held_bytes", "gauge", "Bytes that count against max_bytes.", &Owner::bytes);
    write_totals("open_connections", "gauge", "Connections that are in use.", &Owner::open_connections);
    write_totals("connections_total", "counter", "Connections that have been made.", &Owner::connections);
    return std::move(text_);
  }

 private:
  struct Owner {
    std::uint64_t calls, bytes, open_connections, connections;
  };
  struct Row {
    std::array<std::uint64_t, detail::outcome_names.size()> outcomes;
    std::array<std::uint64_t, bounded_buckets + 1> buckets;
    double seconds;
  };

  void add(const Figures& figures) {
    const std::string labels = label(is_server_ ? "service" : "client", figures.name);
    Owner& owner = owners_[labels];
    owner.calls += figures.calls.get();
    owner.bytes += figures.bytes.get();
    owner.open_connections += figures.open_connections.get();
    owner.connections += figures.connections.get();
    figures.for_each_method([&](const MethodFigures& method) {
      Row& row = rows_[labels + ',' + label("method", method.name)];
      for (std::size_t i = 0; i < row.outcomes.size(); ++i)
        row.outcomes[i] += method.count(static_cast<detail::Outcome>(i));
      for (std::size_t i = 0; i < MethodFigures::bucket_count; ++i)
        row.buckets[std::min(i, bounded_buckets)] += method.bucket(i);
      row.seconds += method.total_seconds();
    });
  }

  /// Returns its whole name.
  std::string begin_family(std::string_view name, std::string_view type, std::string_view help) {
    std::string family = fmt::format("heddle_rpc_{}_{}", is_server_ ? "server" : "client", name);
    text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", family, help, type);
    return family;
  }

  void write_outcomes() {
    const std::string family = begin_family("calls_total", "counter", "Calls that have ended, by how.");
    for (const auto& [labels, row] : rows_) {
      for (std::size_t i = 0; i < row.outcomes.size(); ++i) {
        text_ += fmt::format("{}{{{},outcome=\"{}\"}} {}\n", family, labels, detail::outcome_names[i], row.outcomes[i]);
      }
    }
  }

  void write_latencies() {
    const std::string family = begin_family(
        "call_duration_seconds", "histogram",
        is_server_ ? "From the arrival of a call that is admitted to its answer." : "From a call to its end.");
    for (const auto& [labels, row] : rows_) {
      std::uint64_t count = 0;
      for (std::size_t i = 0; i < row.buckets.size(); ++i) {
        const double bound = std::ldexp(1.0, static_cast<int>(i)) / 1e6;
        count += row.buckets[i];
        text_ += fmt::format("{}_bucket{{{},le=\"{}\"}} {}\n", family, labels,
                             i < bounded_buckets ? fmt::format("{}", bound) : "+Inf", count);
      }
      text_ += fmt::format("{0}_sum{{{1}}} {2}\n{0}_count{{{1}}} {3}\n", family, labels, row.seconds, count);
    }
  }

  void write_totals(std::string_view name, std::string_view type, std::string_view help, std::uint64_t Owner::* total) {
    const std::string family = begin_family(name, type, help);
    for (const auto& [labels, owner] : owners_) text_ += fmt::format("{}{{{}}} {}\n", family, labels, owner.*total);
  }

  bool is_server_;
  std::map<std::string, Owner> owners_;  ///< By their labels, as are the rows.
  std::map<std::string, Row> rows_;
  std::string text_;
};

}  // namespace

std::string prometheus_text(std::span<const Metrics> sources) try {
  return Section(Figures::Side::server, sources).text() + Section(Figures::Side::client, sources).text();
} catch (...) {
  throw Error(detail::current_failure());
}

}  // namespace heddle::rpc
