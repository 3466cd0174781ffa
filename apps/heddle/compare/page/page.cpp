#include "compare/page/page.hpp"

#include <algorithm>

#include "compare/page/chart.hpp"
#include "compare/page/style.hpp"
#include "compare/phrases.hpp"
#include "output/words.hpp"

namespace heddle::app {

namespace {

Markup page_section(std::string_view title, const Markup& content) {
  return content.text().empty() ? Markup() : Markup("<section><h2>{}</h2>\n{}</section>\n", title, content);
}

Markup page_list(const Markup& items) { return items.text().empty() ? Markup() : Markup("<ul>{}</ul>", items); }

Markup facts_section(std::string_view title, const HostFacts& facts) {
  Markup items;
  for (const auto& [name, value] : facts) items += Markup("<dt>{}</dt><dd>{}</dd>\n", name, value);
  return page_section(title, facts.empty() ? Markup() : Markup("<dl>{}</dl>", items));
}

Markup exclusions_section(std::string_view title, const std::vector<Exclusion>& exclusions) {
  Markup items;
  for (const Exclusion& it : exclusions) items += Markup("<li><b>{}</b>: {}</li>\n", it.contender.label(), it.reason);
  return page_section(title, page_list(items));
}

Markup baseline_section(const BaselineCheck& baseline_check) {
  std::vector<std::string> findings = findings_of(baseline_check);
  const std::string outcome = findings.back();
  findings.pop_back();
  Markup items;
  for (const std::string& finding : findings) items += Markup("<li>{}</li>\n", finding);
  return page_section("Baseline", Markup(R"(<b class="{}">{}</b>{})", baseline_check.passed() ? "good" : "bad", outcome,
                                         page_list(items)));
}

class PageWriter {
 public:
  explicit PageWriter(const Comparison& comparison) : comparison_(&comparison), sizes_(sizes_of(comparison)) {
    for (const Entrant& entrant : comparison.entrants) {
      if (!entrant.first().emulated) measured_.push_back(&entrant);
    }
  }

  [[nodiscard]] Markup results() const {
    if (comparison_->entrants.empty()) return Markup("<p>No provider has results.</p>\n");
    Markup text;
    for (const std::string& sentence : method_of(*comparison_)) text += Markup("<p class=\"soft\">{}</p>\n", sentence);
    if (comparison_->baseline_check) text += baseline_section(*comparison_->baseline_check);
    if (!measured_.empty()) {
      text += Markup("<div class=\"pair\">{}{}</div>\n", curves(Metric::latency), curves(Metric::bandwidth));
    }
    text += page_section("Best for each size", winners());
    if (!measured_.empty()) text += page_section("Results", figures());
    return text += page_section("What ran", devices());
  }

 private:
  [[nodiscard]] std::size_t style_of(const Entrant* entrant) const {
    return std::ranges::find(measured_, entrant) - measured_.begin();
  }

  [[nodiscard]] Markup name(const Entrant* entrant) const {
    return Markup(R"(<span class="name">{}<bdi>{}</bdi></span>)",
                  entrant->first().emulated ? Markup() : swatch(style_of(entrant)), entrant->contender.label());
  }

  [[nodiscard]] double shown(const Result* result, Metric metric) const {
    return in_shown_unit(*result, metric, *comparison_);
  }

  [[nodiscard]] Markup curves(Metric metric) const {
    std::vector<Curve> lines;
    for (const Entrant* entrant : measured_) {
      Curve& curve = lines.emplace_back(Curve{entrant->contender.label(), style_of(entrant)});
      for (std::size_t index = 0; index < sizes_.size(); ++index) {
        if (const auto it = spread_of(*entrant, metric, index)) {
          curve.points.push_back(
              {sizes_[index], shown(it->low, metric), shown(it->median, metric), shown(it->high, metric)});
        }
      }
    }
    const bool is_latency = metric == Metric::latency;
    const std::string_view title = is_latency ? "Latency" : "Bandwidth";
    const std::string_view unit = is_latency ? "\u00b5s" : bandwidth_unit(*comparison_);
    return Markup("<section><h2>{} <span class=\"soft\">{}{}, {} is better</span></h2>\n{}</section>\n", title,
                  is_latency ? "p50 in " : "in ", unit, is_latency ? "lower" : "higher", chart(lines, title, unit));
  }

  [[nodiscard]] Markup winners() const {
    if (!winner_of(*comparison_, Metric::latency, 0)) return Markup("{}", no_winner);
    Markup rows;
    for (std::size_t index = 0; index < sizes_.size(); ++index) {
      Markup cells;
      for (const Metric metric : both_metrics) {
        const std::optional<Winner> it = winner_of(*comparison_, metric, index);
        cells += it ? Markup(R"(<td>{} <span class="warn">{}</span></td>)", name(it->entrant), caveat_of(*it))
                    : Markup("<td>&ndash;</td>");
      }
      rows += Markup("<tbody><tr><th>{}</th>{}</tr></tbody>\n", size_text(sizes_[index]), cells);
    }
    return Markup(
        "<div class=\"scroll\"><table><thead><tr><th>Size</th><th>Latency</th><th>Bandwidth</th></tr></thead>\n"
        "{}</table></div><p class=\"soft\">By the median. Where spreads overlap, the lead may be chance.</p>",
        rows);
  }

  /// The median, the spread, and one more figure of the median round. A narrow page has only the first cell.
  [[nodiscard]] Markup figure_cells(const Entrant* entrant, Metric metric, std::size_t index) const {
    const std::optional<Spread> spread = spread_of(*entrant, metric, index);
    if (!spread) return Markup(R"(<td class="number">&ndash;</td><td class="wide" colspan="2"></td>)");
    const std::optional<Winner> winner = winner_of(*comparison_, metric, index);
    const bool is_best = winner && winner->entrant == entrant && winner->rivals > 0;
    const auto text = [&](const Result* result) { return rounded_text(shown(result, metric)); };
    const Result& median = *spread->median;
    const Markup range =
        spread->low == spread->high ? Markup() : Markup("{} &ndash; {}", text(spread->low), text(spread->high));
    return Markup(R"(<td class="number{0}">{1}<small>{2}</small></td><td class="number wide soft">{2}</td>)"
                  R"(<td class="number wide">{3}</td>)",
                  is_best ? " best" : "", text(&median), range,
                  rounded_text(median.latency ? microseconds(median.latency->p99) : median.messages_per_second()));
  }

  [[nodiscard]] Markup figures() const {
    const auto three_heads = [](std::string_view first, std::string_view last) {
      return Markup(R"(<th class="number">{}</th><th class="number wide">spread</th><th class="number wide">{}</th>)",
                    first, last);
    };
    const Markup heads("<th>Size</th><th>Provider</th>{}{}", three_heads("p50 \u00b5s", "p99 \u00b5s"),
                       three_heads(bandwidth_unit(*comparison_), "messages/s"));
    Markup groups;
    for (std::size_t index = 0; index < sizes_.size(); ++index) {
      Markup rows;
      for (const Entrant* entrant : measured_) {
        const Markup size(R"(<th rowspan="{}">{}</th>)", measured_.size(), size_text(sizes_[index]));
        rows += Markup("<tr>{}<td>{}</td>{}{}</tr>\n", entrant == measured_.front() ? size : Markup(), name(entrant),
                       figure_cells(entrant, Metric::latency, index), figure_cells(entrant, Metric::bandwidth, index));
      }
      groups += Markup("<tbody>{}</tbody>", rows);
    }
    return Markup(
        "<div class=\"scroll\"><table class=\"figures\"><thead><tr>{}</tr></thead>\n{}</table></div><p class=\"soft\">"
        "A spread, like a curve's band, goes from the lowest round to the highest.{}</p>",
        heads, groups,
        measured_.front()->first().results.front().verified ? " Every byte was checked, which takes time." : "");
  }

  [[nodiscard]] Markup devices() const {
    Markup items;
    for (const Entrant& entrant : comparison_->entrants) {
      const Report& run = entrant.widest();
      const Markup warning(
          R"( <span class="warn">Emulated: its timings say nothing about hardware, and are left out.</span>)");
      Markup details("path <bdi>{}</bdi>, device <bdi>{}</bdi>", run.path, run.device);
      for (const Detail& detail : run.details) details += Markup(", <bdi>{} {}</bdi>", detail.name, detail.value);
      if (!run.rails.empty()) details += Markup(", striped over <bdi>{}</bdi>", shares_text(run.rails));
      if (run.encrypted) details += Markup(", encrypted");
      items += Markup("<dt>{}</dt><dd>{}.{}</dd>\n", name(&entrant), details, run.emulated ? warning : Markup());
    }
    return Markup("<dl>{}</dl>", items);
  }

  const Comparison* comparison_;
  std::vector<std::uint64_t> sizes_;
  std::vector<const Entrant*> measured_;
};

}  // namespace

std::string page(const Comparison& comparison) {
  const std::string subject = comparison.entrants.empty() ? "no results" : subject_of(comparison);
  Markup body = PageWriter(comparison).results();
  body += exclusions_section("Failed", comparison.failed);
  body += Markup("<div class=\"pair\">{}{}</div>\n",
                 facts_section(comparison.server.empty() ? "Host" : "Client", comparison.client),
                 facts_section("Server", comparison.server));
  body += exclusions_section("Skipped", comparison.skipped);
  return Markup(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>heddle compare: {0}</title>
<style>{1}</style>
</head>
<body><main>
<h1>Heddle's providers, compared</h1>
<p><bdi>{0}</bdi>, <time>{2}</time></p>
{3}</main></body>
</html>
)",
                subject, page_style, comparison.started, body)
      .text();
}

}  // namespace heddle::app
