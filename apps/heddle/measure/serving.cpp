#include "measure/serving.hpp"

#include <algorithm>
#include <span>

#include "measure/json.hpp"

namespace heddle::app {

namespace {

constexpr std::size_t max_report = std::size_t{64} * 1024;

void accept_the_rest(Lane& lane) {
  while (lane.sessions().size() < lane.plan().connections) {
    Operation<Endpoint> next = lane.worker().accept();
    lane.desk().waiter.until([&] { return next.ready() || lane.lead().is_gone(); });
    if (!next.ready()) lane.lead().fail_as_gone();
    lane.join(lane.lead().await(std::move(next)));
  }
}

void serve_passes(Lane& lane, bool is_paced) {
  Session& lead = lane.lead();
  const std::vector<std::uint64_t>& sizes = lane.plan().sizes;
  for (;;) {
    if (is_paced) lane.desk().watchdog->pause();
    const Received order = lead.await(lead.receive());
    if (Peer::kind_of(order) == Kind::finish) return;
    const std::uint64_t size = Peer::number_of(order);
    if (Peer::kind_of(order) != Kind::begin || std::ranges::find(sizes, size) == sizes.end()) lead.reject(order);
    const std::uint64_t verified_before = lane.verified();
    const CpuMeter meter;
    const std::uint64_t iterations = lane.benchmark().serve(lane, size);
    const Account account{iterations, lane.verified() - verified_before, meter.percent()};
    lead.await(lead.send(Peer::tag_of(Kind::done), std::as_bytes(std::span(&account, 1))));
    lane.end_pass();
  }
}

/// The client's results, under this side's own heading.
Report receive_report(Lane& lane) {
  Session& lead = lane.lead();
  std::string text(max_report, '\0');
  const Received message = lead.await(lead.receive(std::as_writable_bytes(std::span(text))));
  text.resize(message.length);
  std::optional<Report> theirs = decode<Report>(text);
  if (Peer::kind_of(message) != Kind::report || !theirs) lead.reject(message);
  Report report = lane.describe();
  report.results = std::move(theirs->results);
  report.interrupted = theirs->interrupted;
  return report;
}

}  // namespace

std::optional<Report> serve_lane(Lane& lane, std::uint64_t thread, bool is_paced) {
  accept_the_rest(lane);
  lane.set_up();
  serve_passes(lane, is_paced);
  std::optional<Report> report;
  if (thread == 0) report = receive_report(lane);
  lane.wind_up();
  return report;
}

}  // namespace heddle::app
