#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include "common/lock_limit.hpp"
#include "common/text.hpp"
#include "doctor/checks.hpp"
#include "heddle/status.hpp"
#include "info/system.hpp"
#include "probe/finding.hpp"

namespace heddle::app::checkup {

namespace {

Finding check_lock_limit() {
  // The registration cache takes half at most, and a worker's queues about 3 MiB.
  constexpr std::uint64_t roomy = std::uint64_t{1} << 30;
  const std::uint64_t limit = lock_limit();
  Finding finding{.step = "locked_memory", .cause = "no limit applies"};
  if (limit != UINT64_MAX) finding.cause = "the limit is " + size_text(limit);
  if (limit >= roomy) return finding;
  return {
      Verdict::warning, finding.step, finding.cause + ": a card's queues and all pinned buffers must fit in that",
      "Raise it: ulimit -l unlimited, memlock in /etc/security/limits.conf, or LimitMEMLOCK=infinity for a service"};
}

Finding check_huge_pages(const Settings& settings) {
  const char* step = "huge_pages";
  if (settings.get("memory.huge_pages") == "false") {
    return {Verdict::note, step, "not used, since memory.huge_pages is false", "Set it to true to use them"};
  }
  const std::string free = first_line(sysfs() / "kernel/mm/hugepages/hugepages-2048kB/free_hugepages");
  if (!free.empty() && free != "0") return {.step = step, .cause = free + " reserved ones of 2 MiB are free"};
  const std::string modes = first_line(sysfs() / "kernel/mm/transparent_hugepage/enabled");
  for (const std::string mode : {"always", "madvise"}) {
    if (modes.find("[" + mode + "]") == std::string::npos) continue;
    return {.step = step, .cause = fmt::format("pools get transparent ones (the mode is {})", mode)};
  }
  return {Verdict::note, step, "pools get small pages, which take longer to register: none are reserved or transparent",
          "Reserve some with sysctl vm.nr_hugepages, or write madvise to /sys/kernel/mm/transparent_hugepage/enabled"};
}

Finding check_fork_safety(const Inventory& inventory) {
  std::pair release{0, 0};
  std::sscanf(kernel_release().c_str(), "%4d.%4d", &release.first, &release.second);
  bool is_safe = release >= std::pair{5, 13};
  const char* witness = "by its version";
  for (const Item& item : inventory) {
    const std::string answer = detail_of(item.device, "fork_safe");
    if (answer.empty()) continue;
    is_safe = answer == "yes";
    witness = "says libibverbs";
  }
  if (is_safe) return {.step = "fork", .cause = fmt::format("a fork is safe for pinned pages ({})", witness)};
  return {
      Verdict::warning, "fork",
      fmt::format("the kernel may not copy pinned pages at a fork ({}), so a card could use the wrong memory", witness),
      "Start programs with posix_spawn, or use Linux 5.13 or later"};
}

}  // namespace

void check_host(Probe& probe, const Settings& settings, const Inventory& inventory, FindingLog& log) {
  const bool has_card = std::ranges::any_of(inventory, [](const Item& item) { return item.device.rdma; });
  const auto report = [&](Finding finding) {
    // Only a card pins memory.
    if (!has_card && finding.verdict == Verdict::warning) finding.verdict = Verdict::note;
    log.add(finding);
  };
  log.begin_section(fmt::format("host {}, Linux {}", host_name(), kernel_release()));
  report(check_lock_limit());
  try {
    probe.examine_host(report);
  } catch (const Error& error) {
    log.add({Verdict::failed, "userfaultfd", error.what(), R"(Set memory.cache = "off", or allow userfaultfd)"});
  }
  report(check_huge_pages(settings));
  report(check_fork_safety(inventory));
}

}  // namespace heddle::app::checkup
