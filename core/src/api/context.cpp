#include "heddle/context.hpp"

#include <cstring>

#include "context/memory_owner.hpp"
#include "memory/monitor.hpp"
#include "memory/stale_ranges.hpp"
#include "plugin/extension.hpp"
#include "rail/rail.hpp"

namespace heddle {

using detail::MemoryOwner;

std::string_view version() noexcept { return HEDDLE_VERSION; }

Context::Context() : Context(Settings::load()) {}

Context::Context(Settings settings, LogHandler log) try
    : environment_(std::make_shared<detail::Environment>(std::move(settings), std::move(log))) {
} catch (...) {
  detail::raise_as_error();
}

const Settings& Context::settings() const noexcept { return environment_->settings(); }

std::vector<Device> Context::devices() const try { return environment_->catalog().devices(); } catch (...) {
  detail::raise_as_error();
}

void Context::examine(const Device& device, const FindingHandler& report) const {
  environment_->catalog().examine(device, report);
}

Memory Context::allocate(std::size_t size, const MemoryOptions& options) const {
  if (size > detail::Pool::largest_piece) {
    detail::raise(Code::out_of_resources, "cannot allocate {}: the limit is {}", detail::size_text(size),
                  detail::size_text(detail::Pool::largest_piece));
  }
  return Memory(
      MemoryOwner::make(environment_, options, "allocate", size, [&](MemoryOwner& made) { made.allocate(size); }));
}

Memory Context::register_memory(MutableBytes memory, const MemoryOptions& options) const {
  const auto adopt = [&](MemoryOwner& made) { made.adopt(memory, true); };
  return Memory(MemoryOwner::make(environment_, options, "register", memory.size(), adopt));
}

Memory Context::register_read_only(Bytes memory, const MemoryOptions& options) const {
  const auto adopt = [&](MemoryOwner& made) { made.adopt(memory, false); };
  return Memory(MemoryOwner::make(environment_, options, "register", memory.size(), adopt));
}

Memory Context::register_dmabuf(int descriptor, std::uint64_t offset, MutableBytes memory) const {
  const auto adopt = [&](MemoryOwner& made) { made.adopt_dmabuf(descriptor, offset, memory); };
  return Memory(MemoryOwner::make(environment_, {.kind = MemoryKind::device}, "register", memory.size(), adopt));
}

bool Context::is_device_memory(Bytes memory) const noexcept { return environment_->memory().devices.holds(memory); }

void Context::copy(MutableBytes to, Bytes from) const try {
  if (to.size() < from.size()) detail::raise(Code::invalid_argument, "there is room for only {}", to.size());
  environment_->memory().devices.copy_now(to.data(), from);
} catch (...) {
  const Status cause = detail::current_failure();
  detail::raise(cause.code(), "cannot copy {} bytes: {}", from.size(), cause.message());
}

std::vector<Gpu> Context::gpus() const try { return environment_->domain().gpus(); } catch (...) {
  detail::raise_as_error();
}

Status Context::try_direct_access(const Gpu& gpu, const Device& device) const noexcept try {
  const detail::Candidate candidate{device.provider, detail::variant_of(device.provider),
                                    environment_->catalog().table_of(device.provider)};
  if (!detail::extension_of<heddle_device_memory>(candidate.table, HEDDLE_DEVICE_MEMORY).register_range)
    return detail::failure(Code::provider_unavailable, "the provider {} gives no device memory to a card",
                           device.provider);
  // Large enough to be an allocation of its own.
  const Memory memory = allocate(std::size_t{2} << 20, {.kind = MemoryKind::device, .gpu = gpu.index});
  const detail::Address loopback = detail::Address::parse("127.0.0.1:0");
  detail::Rail rail(*environment_, {*environment_, candidate, device.name, loopback, nullptr});
  return rail.memory().try_device(memory.bytes());
} catch (...) {
  return detail::current_failure();
}

void Context::invalidate(Bytes memory) const noexcept {
  if (!memory.empty()) detail::stale_ranges::report(detail::Range::of(memory).pages());
}

void Context::examine_host(const FindingHandler& report) const {
  Finding finding{.step = "userfaultfd", .cause = "unmapping can be watched, so registrations can be cached"};
  if (const std::string& cache = settings().get("memory.cache"); cache != "auto") {
    return report({heddle::Verdict::note, finding.step, "not needed, since memory.cache is " + cache,
                   "Set it to auto to have ordinary buffers cached safely"});
  }
  try {
    (void)detail::UnmapMonitor::get();
  } catch (const Error& error) {
    finding = {heddle::Verdict::warning, finding.step,
               fmt::format("a card must register ordinary buffers anew for each transfer, because unmapping cannot be "
                           "watched ({})",
                           error.what()),
               "Allow userfaultfd, which a container's seccomp profile may refuse, or use Context::allocate or "
               "register_memory"};
  }
  report(finding);
}

void Context::read_counters(MemoryCounters& counters) const noexcept {
  detail::stale_ranges::deliver();
  MemoryCounters now = environment_->memory().budget.counters();
  now.pinned_bytes = environment_->memory().pinned + environment_->memory().devices.pinned_bytes;
  now.device_staged_bytes = environment_->memory().devices.staged_bytes;
  now.size = std::min(counters.size, sizeof now);
  std::memcpy(&counters, &now, now.size);
}

}  // namespace heddle
