/// Capture files, through libpcap. "-" names standard input or output. Every call throws `Error`.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "heddle/message.hpp"

namespace heddle::app {

/// Throws if this build lacks it.
void require_libpcap();

struct RecordedFrame {
  std::chrono::nanoseconds time;  ///< Since 1970.
  Bytes bytes;
};

class PcapWriter {
 public:
  /// Keeps the first `snap_length` bytes of each frame.
  PcapWriter(const std::string& path, std::size_t snap_length);
  ~PcapWriter();

  void write(const RecordedFrame& frame);
  /// Only this tells whether the writes have succeeded.
  void flush();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Reads pcap or pcapng, of whole Ethernet frames.
class PcapReader {
 public:
  explicit PcapReader(const std::string& path);
  ~PcapReader();

  /// Its bytes are valid until the next call. Nothing at the end.
  std::optional<RecordedFrame> next();
  /// Throws an error about the frame that was read last.
  [[noreturn]] void refuse(std::string_view reason) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace heddle::app
