#include "packets/capture.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>

#include "cli/failure.hpp"
#include "cli/values.hpp"
#include "common/text.hpp"
#include "packets/common.hpp"
#include "packets/pcap_file.hpp"
#include "process/interrupt.hpp"

namespace heddle::app::packets {

namespace {

struct CaptureOptions {
  PortOptions port;
  std::vector<std::string> rules;
  std::string file;
  std::uint64_t count = UINT64_MAX;
  std::optional<double> seconds;
  std::size_t snap_length = UINT16_MAX;
};

class Recorder {
 public:
  Recorder(PacketQueue& queue, const CaptureOptions& options)
      : queue_(queue), file_(options.file, options.snap_length), left_(options.count) {}

  /// Until there are enough frames, the deadline passes, the command is interrupted or the queue breaks.
  void record(Clock::time_point deadline) {
    while (left_ > 0 && !is_interrupted() && Clock::now() < deadline) {
      if (record_burst()) continue;
      if (!queue_.status().ok()) return;
      file_.flush();
      if (queue_.arm()) sleep_on(queue_.descriptor(), deadline);
    }
  }

  /// Once the rules are gone, saves the frames that still wait.
  void finish() {
    using namespace std::chrono_literals;
    while (left_ > 0 && queue_.wait_for(5ms).ok()) record_burst();
    file_.flush();
  }

 private:
  bool record_burst() {
    const std::span arrived = queue_.receive(std::span(burst_).first(std::min<std::uint64_t>(left_, burst_.size())));
    const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
    for (const Packet& packet : arrived) file_.write({now, packet.bytes()});
    left_ -= arrived.size();
    return !arrived.empty();
  }

  PacketQueue& queue_;
  PcapWriter file_;
  std::uint64_t left_;
  std::array<Packet, burst_size> burst_;
};

int capture(const CaptureOptions& options) {
  require_libpcap();
  if (options.file.empty()) throw_usage("name a file with -w, or - for standard output");
  if (options.file == "-" && options.port.json) throw_usage("--json and -w - both need standard output");
  if (options.file == "-" && ::isatty(STDOUT_FILENO)) throw_usage("will not write a capture to a terminal");
  std::vector<RuleSpec> specs;
  specs.reserve(options.rules.size());
  for (const std::string& text : options.rules) specs.push_back(RuleSpec::parse(text));
  if (specs.empty()) specs.push_back({.kind = RuleKind::sniffer});

  PacketQueue queue(Context(options.port.settings.load()), options.port.queue);
  std::optional<Recorder> recorder;
  // Opening this waits for a reader, and the rules should not take frames meanwhile.
  if (std::error_code ignored; std::filesystem::is_fifo(options.file, ignored)) recorder.emplace(queue, options);
  std::vector<Rule> rules;
  rules.reserve(specs.size());
  for (const RuleSpec& spec : specs) rules.push_back(queue.steer(spec));
  // Only now, so that a refusal leaves an earlier capture as it was.
  if (!recorder) recorder.emplace(queue, options);
  catch_interrupt();
  note("capturing on " + place_of(queue.info()));

  Status ending = status_of([&] {
    recorder->record(options.seconds ? Clock::now() + in_seconds(*options.seconds) : Clock::time_point::max());
    rules.clear();
    recorder->finish();
  });
  if (ending.ok()) ending = queue.status();
  report_capture(queue, options.port.json && ending.ok());
  if (!ending.ok()) throw Error(ending);
  return exit_success;
}

}  // namespace

Command capture_command() {
  const auto options = std::make_shared<CaptureOptions>();
  Command command{
      .name = "capture",
      .summary = "Save chosen Ethernet frames, straight from the card, as pcap",
      .examples =
          "  heddle capture --rule 'udp dst 239.1.1.1:5000' -w feed.pcap\n"
          "  heddle capture -d eth2 --rule 'copy tcp dst port 443' -n 1000 -w web.pcap\n"
          "  heddle capture -w - | tshark -r -      a copy of everything\n\n"
          "A rule takes its frames away from the kernel, unless it says 'copy' or 'sniffer'. Its words are\n"
          "ether src|dst|type, vlan, ip, tcp, udp, proto, src|dst ADDRESS[/BITS][:PORT], any, priority,\n"
          "copy, all-default, multicast-default and sniffer.",
      .options = options->port.describe(),
      .run = [options] { return guarded(options->port.json, [&] { return capture(*options); }); }};
  const auto add = [&](Option option) { command.options.push_back(std::move(option)); };
  add({"--rule", "RULE", "Which frames; may be repeated (sniffer)",
       [options](Text text) { options->rules.push_back(text); }});
  add({"-w,--write", "FILE", "Where to save them, or - for standard output",
       [options](Text text) { options->file = text; }});
  add({"-n,--count", "N", "Stop after N frames",
       [options](Text text) { options->count = parse_count(text, 1, UINT64_MAX); }});
  add({"-D,--duration", "SECONDS", "Stop after this long",
       [options](Text text) { options->seconds = parse_seconds(text); }});
  add({"-s,--snaplen", "BYTES", "Save only the start of each frame",
       [options](Text text) { options->snap_length = parse_count(text, 14, UINT16_MAX); }});
  add({"--slots", "N", "How many frames may wait to be saved (1024)",
       [options](Text text) { options->port.queue.receive_slots = parse_count(text, 1, 32768); }});
  options->port.queue.send_slots = 1;
  options->port.queue.spare_buffers = burst_size;
  return command;
}

}  // namespace heddle::app::packets
