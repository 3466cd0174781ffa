#include "packets/pcap_file.hpp"

#include <fmt/core.h>
#include <pcap/pcap.h>

#include <algorithm>
#include <array>

#include "common/text.hpp"

namespace heddle::app {

namespace {

using namespace std::chrono_literals;
using PcapHandle = std::unique_ptr<pcap_t, decltype(&pcap_close)>;

}  // namespace

void require_libpcap() {}

struct PcapWriter::State {
  std::string name;
  std::size_t snap_length = 0;
  std::unique_ptr<pcap_dumper_t, decltype(&pcap_dump_close)> dumper{nullptr, pcap_dump_close};

  void check() const {
    if (std::ferror(pcap_dump_file(dumper.get()))) throw_errno("write to " + name);
  }
};

PcapWriter::PcapWriter(const std::string& path, std::size_t snap_length) : state_(std::make_unique<State>()) {
  state_->name = path == "-" ? "standard output" : path;
  state_->snap_length = snap_length;
  const PcapHandle format(
      pcap_open_dead_with_tstamp_precision(DLT_EN10MB, static_cast<int>(snap_length), PCAP_TSTAMP_PRECISION_NANO),
      pcap_close);
  if (!format) throw std::bad_alloc();
  state_->dumper.reset(pcap_dump_open(format.get(), path.c_str()));
  if (!state_->dumper) throw Error(Code::system_error, std::string("cannot write to ") + pcap_geterr(format.get()));
  flush();
}

PcapWriter::~PcapWriter() = default;

void PcapWriter::write(const RecordedFrame& frame) {
  // At this precision, the field for microseconds holds nanoseconds.
  const pcap_pkthdr header{.ts = {.tv_sec = frame.time / 1s, .tv_usec = (frame.time % 1s).count()},
                           .caplen = static_cast<bpf_u_int32>(std::min(frame.bytes.size(), state_->snap_length)),
                           .len = static_cast<bpf_u_int32>(frame.bytes.size())};
  pcap_dump(reinterpret_cast<u_char*>(state_->dumper.get()), &header,
            reinterpret_cast<const u_char*>(frame.bytes.data()));
  state_->check();
}

void PcapWriter::flush() {
  pcap_dump_flush(state_->dumper.get());
  state_->check();
}

struct PcapReader::State {
  std::string name;
  std::uint64_t number = 0;
  PcapHandle file{nullptr, pcap_close};
};

PcapReader::PcapReader(const std::string& path) : state_(std::make_unique<State>()) {
  state_->name = path == "-" ? "standard input" : path;
  std::array<char, PCAP_ERRBUF_SIZE> problem{};
  state_->file.reset(pcap_open_offline_with_tstamp_precision(path.c_str(), PCAP_TSTAMP_PRECISION_NANO, problem.data()));
  if (!state_->file) {
    std::string_view reason = problem.data();
    if (reason.starts_with(path + ": ")) reason.remove_prefix(path.size() + 2);
    throw_usage(fmt::format("cannot read {} as a capture: {}", state_->name, reason));
  }
  if (const int type = pcap_datalink(state_->file.get()); type != DLT_EN10MB) {
    throw_usage(fmt::format("{} holds frames of the type {}, not Ethernet", state_->name,
                            pcap_datalink_val_to_description_or_dlt(type)));
  }
}

PcapReader::~PcapReader() = default;

std::optional<RecordedFrame> PcapReader::next() {
  pcap_pkthdr* header = nullptr;
  const u_char* data = nullptr;
  const int result = pcap_next_ex(state_->file.get(), &header, &data);
  if (result == PCAP_ERROR_BREAK) return std::nullopt;
  ++state_->number;
  if (result != 1) refuse(pcap_geterr(state_->file.get()));
  if (header->caplen < header->len) {
    refuse(fmt::format("only {} of its {} bytes were captured", header->caplen, header->len));
  }
  // pcapng can hold times that nanoseconds cannot.
  const std::chrono::seconds seconds(std::clamp<std::int64_t>(header->ts.tv_sec, INT32_MIN, UINT32_MAX));
  return RecordedFrame{seconds + std::chrono::nanoseconds(header->ts.tv_usec),
                       std::as_bytes(std::span(data, header->caplen))};
}

void PcapReader::refuse(std::string_view reason) const {
  throw_usage(fmt::format("{}, frame {}: {}", state_->name, state_->number, reason));
}

}  // namespace heddle::app
