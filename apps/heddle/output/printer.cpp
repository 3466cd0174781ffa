#include "output/printer.hpp"

#include "common/text.hpp"
#include "measure/json.hpp"
#include "output/csv.hpp"
#include "output/records.hpp"
#include "output/table.hpp"

namespace heddle::app {

void Printer::follow(const Report& report) {
  if (style_.format == Format::json) return;
  const bool is_csv = style_.format == Format::csv;
  if (!std::exchange(has_heading_, true)) emit(is_csv ? csv_line(record_names()) : table_heading(report, style_.gbits));
  for (; rows_ < report.results.size(); ++rows_) {
    const Result& result = report.results[rows_];
    emit(is_csv ? csv_line(record_of(report, result)) : table_row(report, result, style_.gbits));
  }
}

void Printer::finish(const Report& report) {
  style_.format == Format::json ? emit(document(report)) : follow(report);
  if (style_.format == Format::table) emit(table_ending(report));
  if (report.interrupted) note("interrupted, so these are the results so far");
}

void Printer::add(const Report& report) {
  if (style_.format == Format::json) return emit(json_line(report));
  if (style_.format == Format::table && std::exchange(has_heading_, false)) emit("\n");
  rows_ = 0;
  follow(report);
  if (style_.format == Format::table) emit(table_ending(report));
}

}  // namespace heddle::app
