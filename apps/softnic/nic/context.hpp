// The NIC's ways into one process: its memory, its event descriptors and its UAR pages.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>

#include "common/descriptor.hpp"
#include "common/link.hpp"

namespace softnic {

using heddle::Descriptor;

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

template <class T>
Bytes bytes_of(const T& value) {
  return std::as_bytes(std::span{&value, 1});
}

/// DMA. The process opens its own /proc/PID/mem and hands it over, which takes no ptrace right. The descriptor is
/// tied to the address space, so neither an exec nor a reused process id can redirect a late write.
class Memory {
 public:
  Memory() = default;
  explicit Memory(Descriptor file) : file_(std::move(file)) {}

  bool read(uint64_t address, MutableBytes to);
  bool write(uint64_t address, Bytes from);
  /// The last byte lands after all the others.
  bool write_in_order(uint64_t address, Bytes from);
  /// Reads a big-endian doorbell record that the process may be updating.
  std::optional<uint32_t> read_record(uint64_t address);

  /// Has an access failed because the process has ended?
  bool gone() const { return gone_; }

 private:
  bool whole(ssize_t done, size_t wanted);

  Descriptor file_;
  bool gone_ = false;
};

/// The NIC's end of a completion channel or of the asynchronous event descriptor.
class EventPipe {
 public:
  /// Each event has `event_size` bytes, and starts with the 8-byte user handle of its object.
  EventPipe(Descriptor write_end, size_t event_size);

  /// False if the pipe is full.
  bool post(Bytes event);
  /// Takes back an object's unread events, and counts them.
  uint32_t withdraw(uint64_t user_handle);

 private:
  Descriptor write_end_;
  size_t event_size_;
};

struct Device;

/// One ibv_open_device.
struct Context {
  pid_t process = 0;
  Device* device = nullptr;  ///< Set before `shared` is.
  Memory memory;
  SharedFile shared;
  bool trapped = false;
  std::unique_ptr<EventPipe> async_events;
  std::map<int, std::shared_ptr<EventPipe>> channels;  ///< By the number of the process's end.
  uint32_t static_registers = 0;
  uint32_t low_latency_registers = 0;
  uint32_t static_qps_created = 0;
};

}  // namespace softnic
