// One worker that has dialled itself, on the provider that the settings choose.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "heddle/heddle.hpp"
#include "support/buffer.hpp"
#include "support/checks.hpp"

namespace heddle::test {

using Changes = std::initializer_list<std::pair<const char*, const char*>>;

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;

struct Rig {
  /// Memory is pinned, and no large buffer is copied by choice, unless the changes say otherwise.
  explicit Rig(Changes changes = {});
  /// Another worker of the same context.
  explicit Rig(Context shared);

  /// Sends `from` into `to`, and requires both operations to succeed.
  void carry(Bytes from, MutableBytes to);
  /// Whether the seed's pattern comes through.
  bool carries(MutableBytes from, MutableBytes to, std::uint64_t seed);

  /// Without them, each send has a registration of its own.
  [[nodiscard]] bool has_windows() const;

  /// With all that is stale or evicted unpinned.
  MemoryCounters counters();
  [[nodiscard]] std::size_t log_lines() const;

  std::string log;
  Context context;
  Worker worker{context};
  Listener listener = worker.listen("127.0.0.1:0");
  Endpoint near = worker.connect(listener.address()).get();
  Endpoint far = listener.accept().get();
};

/// The number after a name such as "VmPin:" in a file such as /proc/self/status, in bytes.
std::size_t kibibyte_field(const char* path, std::string_view name);
inline std::size_t pinned_by_kernel() { return kibibyte_field("/proc/self/status", "VmPin:"); }

/// Whether the mapping around the first byte is attached to a userfaultfd.
bool is_watched(Bytes memory);

/// Runs `body` in a child process, which may change its own limits and rights.
void in_a_child(const std::function<void()>& body);

}  // namespace heddle::test
