#include "failure.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <infiniband/verbs.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "common/lock_limit.hpp"

namespace heddle::verbs {
namespace {

std::uint64_t pinned_by_this_process() {
  // Not /proc/self, which says nothing of memory once the main thread has ended.
  std::ifstream status("/proc/thread-self/status");
  for (std::string word; status >> word;) {
    if (std::uint64_t kibibytes = 0; word == "VmPin:" && status >> kibibytes) return kibibytes * 1024;
  }
  return 0;
}

bool exceeds_limit(const Refusal& refusal, const LockedMemory& memory) {
  if (!memory.limit || refusal.pinned_bytes == 0) return false;
  if (refusal.error_number == EPERM) return *memory.limit == 0;
  // Whole pages are pinned, and a range may reach into one more at each end.
  const auto slack = 2 * static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  return refusal.error_number == ENOMEM && memory.used + refusal.pinned_bytes + slack > *memory.limit;
}

std::string kernel_release() {
  utsname names{};
  return uname(&names) == 0 ? names.release : "unknown";
}

}  // namespace

void store_error(heddle_error& error, heddle_cause cause, std::string_view message) noexcept {
  error.cause = cause;
  error.message[message.copy(error.message, sizeof error.message - 1)] = '\0';
}

LockedMemory LockedMemory::now() {
  LockedMemory memory{.used = pinned_by_this_process()};
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) memory.limit = limit.rlim_cur;
  return memory;
}

std::uint64_t LockedMemory::room() {
  constexpr std::uint64_t plenty = std::uint64_t{1} << 60;
  const std::uint64_t limit = lock_limit();
  return limit >= plenty ? plenty : limit - std::min(limit, pinned_by_this_process());
}

Failure explain(const Refusal& refusal, const LockedMemory& memory) {
  const std::string what = fmt::format("cannot {} on {}", refusal.step, refusal.device);
  if (exceeds_limit(refusal, memory)) {
    return {HEDDLE_CAUSE_LIMIT,
            fmt::format("{}: locked-memory limit is {}, {} in use, {} more needed. Raise it (ulimit -l, or "
                        "LimitMEMLOCK= for a service){}",
                        what, size_text(*memory.limit), size_text(memory.used), size_text(refusal.pinned_bytes),
                        refusal.could_page ? R"(, or set memory.odp = "auto")" : "")};
  }
  const int number = refusal.error_number;
  if (number == EMFILE || number == ENFILE) {
    return {HEDDLE_CAUSE_LIMIT, fmt::format("{}: {}. Raise the limit (ulimit -n)", what, errno_text(number))};
  }
  if (number == EIO) {
    return {HEDDLE_CAUSE_OTHER,
            fmt::format("{}: {}. The device has probably failed or was removed; see the kernel's log", what,
                        errno_text(number))};
  }
  if (number == EFAULT) {
    return {HEDDLE_CAUSE_OTHER, fmt::format("{}: {}. The memory must be mapped, and writable if it is to be written",
                                            what, errno_text(number))};
  }
  // What the kernel answers when a newer library asks for something that it has never heard of.
  const bool is_unknown = number == EINVAL || number == EOPNOTSUPP || number == EPROTONOSUPPORT || number == ENOSYS;
  return {
      number == ENOMEM || number == ENOSPC ? HEDDLE_CAUSE_LIMIT : HEDDLE_CAUSE_OTHER,
      fmt::format("{}: {}, with kernel {}, firmware {} and libibverbs {}{}", what, errno_text(number), kernel_release(),
                  refusal.firmware.empty() ? "unknown" : refusal.firmware, library_version(),
                  is_unknown ? ". If rdma-core is newer than the kernel's driver or the firmware, as it may be in a "
                               "container, install versions that match"
                             : "")};
}

std::string library_version() {
  // No call gives it, but the library's file is named for it.
  static const std::string& version = *new std::string([] {
    constexpr std::string_view stem = "libibverbs.so.";
    Dl_info library{};
    std::error_code ignored;
    const bool found = dladdr(reinterpret_cast<void*>(&ibv_get_device_name), &library) != 0 && library.dli_fname;
    const std::string file = found ? std::filesystem::canonical(library.dli_fname, ignored).filename() : "";
    return file.starts_with(stem) ? file.substr(stem.size()) : "unknown";
  }());
  return version;
}

std::string size_text(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} bytes", bytes);
  double value = static_cast<double>(bytes) / 1024;
  for (const char* unit : {"KiB", "MiB"}) {
    if (value < 1024) return fmt::format("{:.4g} {}", value, unit);
    value /= 1024;
  }
  return fmt::format("{:.4g} GiB", value);
}

std::string errno_text(int error_number) {
  return fmt::format("{} (errno {})", std::generic_category().message(error_number), error_number);
}

}  // namespace heddle::verbs
