// What compare makes of given figures: the best contender, and the table, the CSV and the page.
#include <doctest/doctest.h>

#include <algorithm>

#include "common/text.hpp"
#include "compare/csv.hpp"
#include "compare/page/chart.hpp"
#include "compare/page/page.hpp"
#include "compare/phrases.hpp"
#include "compare/table.hpp"

namespace heddle::app {
namespace {

/// In each round, a message of each size takes that many microseconds, in both tests.
Entrant entrant(const std::string& provider, const std::vector<double>& rounds,
                const std::vector<std::uint64_t>& sizes = {1000}) {
  Entrant made{.contender = {provider}};
  for (const double time : rounds) {
    Report report{
        .test = "bw", .provider = provider, .path = "p", .device = "d", .client_host = "a", .server_host = "b"};
    for (const std::uint64_t size : sizes)
      report.results.push_back({.bytes = size, .iterations = 1'000'000, .seconds = time});
    made.bandwidth.push_back(report);
    report.test = "pingpong";
    for (Result& result : report.results) result.latency = Latency{.p50 = time * 1000, .p99 = time * 2000};
    made.latency.push_back(report);
  }
  return made;
}

Entrant emulated(Entrant made) {
  for (Report& report : made.latency) report.emulated = true;
  for (Report& report : made.bandwidth) report.emulated = true;
  return made;
}

std::string verdict(const Comparison& comparison, Metric metric) {
  const std::optional<Winner> winner = winner_of(comparison, metric, 0);
  return winner ? winner->entrant->contender.label() + "/" + caveat_of(*winner) : "none";
}

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

}  // namespace

TEST_CASE("the best has the best median, and an overlap of the spreads is said") {
  for (const Metric metric : both_metrics) {
    CAPTURE(metric);
    CHECK(verdict({{entrant("slow", {4, 5, 6}), entrant("fast", {3, 1, 2})}}, metric) == "fast/");
    CHECK(verdict({{entrant("lucky", {1, 5, 6}), entrant("steady", {2, 3, 4})}}, metric) == "steady/overlaps lucky");
    CHECK(verdict({{entrant("a", {1, 2, 9}), entrant("b", {3, 4, 5}), entrant("c", {9, 10, 11}),
                    entrant("d", {10, 11, 12})}},
                  metric) == "a/overlaps b, c");
    CHECK(verdict({{entrant("a", {1, 2}), entrant("b", {7})}}, metric) == "a/one round only");
    CHECK(spread_of(entrant("a", {}), metric, 0).has_value() == false);
    const Entrant even = entrant("a", {4, 1, 3, 2});
    CHECK(spread_of(even, metric, 0)->median->seconds == 3);
  }
}

TEST_CASE("latency and bandwidth each have their own best") {
  Comparison comparison{{entrant("a", {1, 2}), entrant("b", {3, 4})}};
  std::swap(comparison.entrants[0].bandwidth, comparison.entrants[1].bandwidth);
  CHECK(has(table(comparison), "best latency  best bandwidth\n  1000 B  a             b\n"));
}

TEST_CASE("an emulated or failed contender is never best, and the page has no emulated timing") {
  Comparison comparison{
      {emulated(entrant("soft", {0.777, 0.777})), entrant("broken", {1, 1}), entrant("real", {4, 5})}};
  comparison.failed.push_back({{"broken"}, "crashed"});
  for (const Metric metric : both_metrics) CHECK(verdict(comparison, metric) == "real/no rival");
  const std::string html = page(comparison);
  CHECK(has(html, "<title>real, 1000 B: 5.00 \u00b5s</title>"));
  CHECK(has(html, "<bdi>soft</bdi>"));
  CHECK_FALSE(has(html, "0.777"));
  CHECK_FALSE(has(html, "1,287"));
  CHECK(has(comparison_csv(comparison), "\nemulated,soft,"));

  comparison.entrants.resize(1);
  CHECK(has(table(comparison), no_winner));
  CHECK(has(page(comparison), no_winner));
  CHECK_FALSE(has(comparison_csv(comparison), "true"));
}

TEST_CASE("a run on several rails shows both sides' bytes, and each failure once") {
  RailTotals rails{{.device = "eth1", .peer_device = "far2", .striped_bytes = 10},
                   {.device = "eth2", .peer_device = "far1", .failures = 2}};
  add_peers_rails(rails, {{.device = "far1", .peer_device = "eth2", .striped_bytes = 10, .failures = 2},
                          {.device = "far2", .striped_bytes = 20}});
  Comparison comparison{.entrants = {entrant("a", {5})}};
  CHECK_FALSE(has(table(comparison), "Rails"));
  comparison.entrants[0].bandwidth[0].rails = rails;
  comparison.entrants[0].bandwidth[0].details = {{"rails", "2"}};
  CHECK(has(table(comparison),
            "a: Rails in use at the end: 2. Shares of the striped bytes: eth1 75.0%, eth2 25.0% (2 failures)."));
  CHECK(has(page(comparison), "eth1 75.0%, eth2 25.0% (2 failures)"));
}

TEST_CASE("each view has the median and the spread, in the units that it names") {
  Comparison comparison{.entrants = {entrant("a", {5, 2, 4})}, .rounds = 3};
  CHECK(has(table(comparison), "4.00     75%    8.00  250.000    120%    250000.0"));
  const std::vector<std::string> lines = split(comparison_csv(comparison), '\n');
  CHECK(lines.at(1).ends_with(",4000,2000,5000,8000,1,1,false,false,true,no rival,,false,1,,"));
  CHECK(lines.at(2).ends_with(
      ",1000,3,1000000,4,250000,250000000,200000000,500000000,,,,,1,1,false,false,true,no rival,,false,1,,"));
  CHECK(has(page(comparison),
            R"(>250<small>200 &ndash; 500</small></td><td class="number wide soft">200 &ndash; 500</td>)"
            R"(<td class="number wide">250,000<)"));
  comparison.in_gigabits = true;
  CHECK(has(page(comparison), "<title>a, 1000 B: 2.00 Gbit/s</title>"));
}

TEST_CASE("a curve runs by size, on logarithmic axes") {
  const std::string svg = chart({{"a", 0, {{64, 10, 10, 10}, {4, 1, 1, 1}, {1024, 100, 100, 999}}}}, "", "").text();
  CHECK(has(svg, R"(class="curve" points="80.0,290.0 264.0,197.3 448.0,104.7 ")"));
}

TEST_CASE("empty messages, one size and a missing test all make a page") {
  Comparison comparison{{entrant("a", {1}, {0}), entrant("b", {1}, {0})}};
  comparison.entrants[1].bandwidth.clear();
  const std::string html = page(comparison);
  CHECK(has(html, "<title>b, 0 B: 1.00"));
  CHECK(has(html, "nothing to draw"));
  for (const char* nonsense : {"nan", "inf"})
    CHECK_FALSE(has(html + table(comparison) + comparison_csv(comparison), nonsense));
}

TEST_CASE("text from peers and devices stays text") {
  const auto everywhere = [](const std::string& text) {
    Comparison comparison{
        .entrants = {entrant(text, {1, 3}), entrant(text, {2, 4}), emulated(entrant(text, {1}))},
        .skipped = {{{text, text}, text}},
        .failed = {{{text, text}, text}},
        .client = {{text, text}},
        .server = {{text, text}},
        .baseline_check = BaselineCheck{.regressions = {{{text}}}, .missing = {{{text}, text}}, .notes = {text}}};
    for (Entrant& each : comparison.entrants) {
      for (auto* rounds : {&each.latency, &each.bandwidth}) {
        for (Report& run : *rounds) {
          run.path = run.device = run.client_host = run.server_host = text;
          run.details = {{text, text}};
        }
      }
    }
    return comparison;
  };
  const std::string plain = page(everywhere("x"));
  const std::string html = page(everywhere("</title><script>'\"&{}\x1b"));
  CHECK(has(html, "&lt;/title&gt;&lt;script&gt;&#39;&quot;&amp;{}?"));
  for (const char mark : {'<', '>', '"', '\'', '\x1b'})
    CHECK(std::ranges::count(html, mark) == std::ranges::count(plain, mark));

  for (const std::string formula : {"=1+1", "+SUM(A1)", "-2+3", "@cmd", " =1"}) {
    const std::vector<std::string> lines = split(comparison_csv(everywhere(formula)), '\n');
    CHECK(lines.at(1).starts_with(fmt::format("measured,'{0},'{0},'{0},'{0},'{0},pingpong,", formula)));
    CHECK(lines.at(lines.size() - 2) == fmt::format("failed,'{0},'{0}{1}'{0},,,,,", formula, std::string(25, ',')));
  }
  CHECK(has(comparison_csv(everywhere("a\",=1\n")), "measured,\"a\"\",=1\n\","));
  CHECK_FALSE(has(table(everywhere("\x1b[2J")), "\x1b"));
}

}  // namespace heddle::app
