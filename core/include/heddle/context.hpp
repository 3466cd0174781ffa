#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "heddle/device.hpp"
#include "heddle/export.hpp"
#include "heddle/gpu.hpp"
#include "heddle/memory.hpp"
#include "heddle/settings.hpp"
#include "heddle/status.hpp"

namespace heddle {

namespace detail {
class Environment;
}

/// The library's version, such as "0.1.0".
HEDDLE_API std::string_view version() noexcept;

enum class LogLevel { debug, info, warning, error };

/// Takes the log in place of standard error. Called from any thread that uses the context, one call at a time. It
/// must not call Heddle.
using LogHandler = std::function<void(LogLevel, std::string_view)>;

/// Settings, the log, loaded plugins and registered memory, shared by the workers made from it. Thread-safe. Copies
/// share one context, which lives until its last copy, worker and `Memory` are gone.
class HEDDLE_API Context {
 public:
  /// Uses `Settings::load()`.
  Context();
  /// Throws `Error` if `provider` names a plugin that is unknown, missing or built for another ABI.
  explicit Context(Settings settings, LogHandler log = {});

  [[nodiscard]] const Settings& settings() const noexcept;

  /// The devices of the providers that the `provider` setting allows, in order of preference. Loads their plugins.
  [[nodiscard]] std::vector<Device> devices() const;
  /// Has the provider try each step on one of those, and passes on each finding as it is made. A provider need not
  /// give any. It may take seconds, and sends nothing beyond this host. Throws `Error`, or what `report` throws.
  void examine(const Device& device, const FindingHandler& report) const;
  /// Likewise for what the library itself needs of this host. That starts the unmap monitor.
  void examine_host(const FindingHandler& report) const;

  /// `size` bytes of registered memory, all zeros, aligned to 64 bytes, or to 4096 if there are that many. A forked
  /// child does not inherit them. Throws `Error`.
  [[nodiscard]] Memory allocate(std::size_t size, const MemoryOptions& options = {}) const;

  /// Keeps the caller's own memory registered, such as an arena or a mapped file. Its pages must stay as they are
  /// mapped until the handle is destroyed. Throws `Error` if it is not mapped and writable, overlaps other `Memory`, or
  /// exceeds a limit.
  [[nodiscard]] Memory register_memory(MutableBytes memory, const MemoryOptions& options = {}) const;
  /// Likewise, for memory that is only sent or put from, and so need not be writable.
  [[nodiscard]] Memory register_read_only(Bytes memory, const MemoryOptions& options = {}) const;

  /// Device memory of any vendor, as `memory.size()` bytes from `offset` in a dmabuf. Operations name it by the
  /// addresses in `memory`, which must be no host memory, and equal `offset` modulo the page size. Only a card can
  /// reach it, so an operation that would have to copy it fails. The caller keeps its descriptor. Throws `Error`.
  [[nodiscard]] Memory register_dmabuf(int descriptor, std::uint64_t offset, MutableBytes memory) const;

  /// Whether any of these bytes lie in a `Memory` of this context that is on a device.
  [[nodiscard]] bool is_device_memory(Bytes memory) const noexcept;
  /// Copies between host and device memory in any combination, and waits for that. `to` must have room. Throws `Error`.
  void copy(MutableBytes to, Bytes from) const;
  /// Those of the plugin that memory.domain names. Loads it and its driver. Throws `Error`, with the reason, if there
  /// is none.
  [[nodiscard]] std::vector<Gpu> gpus() const;
  /// Succeeds if the device takes the GPU's memory, and otherwise says why not. It opens the device, and registers a
  /// little of that memory. It moves no data, so it cannot tell whether the PCI path between them is open.
  [[nodiscard]] Status try_direct_access(const Gpu& gpu, const Device& device) const noexcept;

  /// Tells the registration cache that these pages are going, or have gone. Call it before their address can be used
  /// again. It takes no lock and never allocates, so an allocator's hook may call it.
  void invalidate(Bytes memory) const noexcept;

  [[nodiscard]] MemoryCounters memory_counters() const noexcept {
    MemoryCounters counters;
    read_counters(counters);
    return counters;
  }

 private:
  friend class PacketQueue;
  friend class Worker;
  explicit Context(std::shared_ptr<detail::Environment> environment) noexcept : environment_(std::move(environment)) {}
  void read_counters(MemoryCounters& counters) const noexcept;

  std::shared_ptr<detail::Environment> environment_;
};

}  // namespace heddle
