#include "packets/replay.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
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

constexpr std::chrono::seconds longest_stall(10);

struct ReplayOptions {
  PortOptions port;
  std::string file;
  std::optional<double> speed = 1;  ///< Nothing for as fast as can be.
  std::uint64_t loops = 1;
};

void expect_progress(const Status& status) {
  if (status.code() == Code::pending) throw Error(Code::timed_out, "the card has sent nothing for 10 s");
  if (!status.ok()) throw Error(status);
}

/// Gathers frames into bursts.
class Player {
 public:
  explicit Player(PacketQueue& queue) : queue_(queue) {}

  /// Throws what `add` would.
  void check(const PcapReader& file, Bytes frame) { next_packet(file, frame); }

  void add(const PcapReader& file, Bytes frame) {
    std::copy_n(frame.data(), frame.size(), next_packet(file, frame).bytes().data());
    if (++count_ == burst_.size()) send();
  }

  void send() {
    for (std::span rest = std::span(burst_).first(std::exchange(count_, 0)); !rest.empty();) {
      const Sent sent = queue_.send(rest);
      rest = rest.subspan(sent.count);
      expect_progress(sent.status.code() == Code::full ? queue_.wait_for(longest_stall) : sent.status);
    }
  }

 private:
  Packet& next_packet(const PcapReader& file, Bytes frame) {
    Packet& packet = burst_.at(count_);
    while (queue_.allocate({&packet, 1}).empty()) expect_progress(queue_.wait_for(longest_stall));
    try {
      packet.resize(frame.size());
    } catch (const Error& error) {
      file.refuse(error.what());
    }
    return packet;
  }

  PacketQueue& queue_;
  std::array<Packet, burst_size> burst_;
  std::size_t count_ = 0;
};

/// `is_live` says that the next frame may be long in coming.
void play(PcapReader& file, Player& player, std::optional<double> speed, bool is_live) {
  std::optional<RecordedFrame> frame = file.next();
  const Clock::time_point start = Clock::now();
  const std::chrono::nanoseconds first = frame ? frame->time : std::chrono::nanoseconds();
  for (; frame && !is_interrupted(); frame = file.next()) {
    if (speed) {
      const auto due = start + in_seconds(std::chrono::duration<double>(frame->time - first).count() / *speed);
      if (Clock::now() < due) player.send();
      while (Clock::now() < due && !is_interrupted()) sleep_on(-1, due);
      if (is_interrupted()) break;
    }
    player.add(file, frame->bytes);
    if (is_live) player.send();
  }
  player.send();
}

int replay(const ReplayOptions& options) {
  require_libpcap();
  if (options.file.empty()) throw_usage("name a capture file, or - for standard input");
  std::optional<PcapReader> file(std::in_place, options.file);
  const bool is_live = options.file == "-" || !std::filesystem::is_regular_file(options.file);
  if (is_live && options.loops > 1) throw_usage("--loop needs a file that can be read again");
  PacketQueue queue(Context(options.port.settings.load()), options.port.queue);
  Player player(queue);
  // So that a bad file is refused before any of it is sent.
  if (!is_live) {
    while (const std::optional<RecordedFrame> frame = file->next()) player.check(*file, frame->bytes);
  }

  catch_interrupt(BlockedCalls::fail);
  Status ending = status_of([&] {
    for (std::uint64_t loop = 0; loop < options.loops && !is_interrupted(); ++loop) {
      if (!is_live) file.emplace(options.file);
      play(*file, player, options.speed, is_live);
    }
  });
  const Status flushed = status_of([&] { expect_progress(queue.flush(longest_stall)); });
  if (ending.ok() || is_interrupted()) ending = flushed;
  report_replay(queue, options.port.json && ending.ok());
  if (!ending.ok()) throw Error(ending);
  if (is_interrupted()) end_as_interrupted();
  return exit_success;
}

std::optional<double> parse_speed(const std::string& text) {
  if (text == "max") return std::nullopt;
  char* end = nullptr;
  const double speed = std::strtod(text.c_str(), &end);
  const bool in_range = speed >= 0.001 && speed <= 1e6;  // false for "nan"
  if (*end != '\0' || !in_range) throw_usage("expected max, or a factor from 0.001 to 1000000");
  return speed;
}

}  // namespace

Command replay_command() {
  const auto options = std::make_shared<ReplayOptions>();
  Command command{.name = "replay",
                  .summary = "Send the Ethernet frames of a pcap file, straight to the card",
                  .examples =
                      "  heddle replay feed.pcap -d eth2                 at the pace of the capture\n"
                      "  heddle replay feed.pcap --speed max --loop 10",
                  .options = options->port.describe(),
                  .run = [options] { return guarded(options->port.json, [&] { return replay(*options); }); }};
  const auto add = [&](Option option) { command.options.push_back(std::move(option)); };
  add({"file", "FILE", "pcap or pcapng, or - for standard input", [options](Text text) { options->file = text; }});
  add({"--speed", "FACTOR", "How many times as fast as it was captured, or max (1)",
       [options](Text text) { options->speed = parse_speed(text); }});
  add({"--loop", "N", "Send it N times (1)",
       [options](Text text) { options->loops = parse_count(text, 1, UINT32_MAX); }});
  options->port.queue.receive_slots = 0;
  options->port.queue.spare_buffers = burst_size;
  return command;
}

}  // namespace heddle::app::packets
