#include "memory/device_memories.hpp"

#include <fcntl.h>

#include <array>
#include <mutex>

#include "plugin/domain.hpp"
#include "plugin/extension.hpp"

namespace heddle::detail {
namespace {

/// Addresses with no device memory. A GPU's lie among the heaps and stacks, so most host buffers are in such a gap.
struct Gap {
  Range range;
  std::uint64_t last_addition = 0;  ///< It holds until its context has another.
};

struct RecentGaps {
  std::array<Gap, 8> gaps;
  unsigned next = 0;
};

constinit thread_local RecentGaps recent_gaps;
constinit std::atomic<std::uint64_t> device_additions = 0;

std::uint64_t identity_of(const DeviceMemory& memory, std::size_t section) noexcept {
  const Bytes rest = memory.range.bytes().subspan(section * DeviceMemory::section_size);
  return memory.domain->identity(memory.gpu, rest.data(), std::min(rest.size(), DeviceMemory::section_size));
}

}  // namespace

void DeviceMemory::require_whole(Range part) const {
  if (range.contains(part)) return;
  raise(Code::invalid_argument, "the {} bytes at {:#x} lie only partly in the {} bytes of device memory at {:#x}",
        part.size(), part.start, range.size(), range.start);
}

void DeviceMemory::note_pages() {
  for (std::size_t section = 0; section * section_size < range.size(); ++section)
    identities.push_back(identity_of(*this, section));
}

Status DeviceMemory::check_pages(Range part) const noexcept {
  if (!gpu) return {};
  const std::size_t end = std::min(part.end, range.end) - range.start;
  for (std::size_t section = (part.start - range.start) / section_size; section * section_size < end; ++section) {
    if (identities[section] == 0) return {Code::provider_unavailable, "the pages of managed or pooled memory may move"};
    if (identities[section] != identity_of(*this, section)) {
      return failure(Code::invalid_argument, "the device memory at {:#x} has been freed since it was registered",
                     range.start + section * section_size);
    }
  }
  return {};
}

DeviceMemory::Export DeviceMemory::export_part(Range part) const {
  if (!gpu) {
    Descriptor copy(::fcntl(dmabuf.descriptor.get(), F_DUPFD_CLOEXEC, 0));
    if (!copy) throw Error(system_failure(errno, "cannot copy the descriptor of a dmabuf"));
    return {std::move(copy), dmabuf.offset + (part.start - range.start)};
  }
  int descriptor = -1;
  std::uint64_t offset = 0;
  require_of_domain("the GPU gives no dmabuf", [&](heddle_error* error) {
    return domain->export_dmabuf(gpu, part.bytes().data(), part.size(), &descriptor, &offset, error);
  });
  return {Descriptor(descriptor), offset};
}

void DeviceMemories::add(DeviceMemory memory) {
  const auto added = std::make_shared<const DeviceMemory>(std::move(memory));
  const std::lock_guard lock(mutex_);
  gpus_.reserve(gpus_.size() + 1);
  by_end_.emplace(added->range.end, added);
  last_addition_ = ++device_additions;
  if (const auto used = std::ranges::find(gpus_, added->gpu, &GpuInUse::gpu); used != gpus_.end()) {
    ++used->memories;
  } else if (added->gpu) {
    gpus_.push_back({added->gpu, 1});
  }
  note_bounds();
  if (!may_have_device_memory()) device_gate = ~std::uintptr_t{0};
}

void DeviceMemories::remove(Range range) noexcept {
  const std::lock_guard lock(mutex_);
  const auto used = std::ranges::find(gpus_, by_end_.extract(range.end).mapped()->gpu, &GpuInUse::gpu);
  if (used != gpus_.end() && --used->memories == 0) gpus_.erase(used);
  note_bounds();
}

void DeviceMemories::note_bounds() noexcept {
  lowest_ = by_end_.empty() ? Range::top : by_end_.begin()->second->range.start;
  highest_ = by_end_.empty() ? 0 : by_end_.rbegin()->first;
}

std::shared_ptr<const DeviceMemory> DeviceMemories::look_up(Range bytes) const noexcept {
  RecentGaps& recent = recent_gaps;
  const std::uint64_t addition = last_addition_.load(std::memory_order_relaxed);
  for (const Gap& gap : recent.gaps) {
    if (gap.last_addition == addition && gap.range.contains(bytes)) return nullptr;
  }
  const std::shared_lock lock(mutex_);
  const auto next = by_end_.upper_bound(bytes.start);
  if (next != by_end_.end() && next->second->range.overlaps(bytes)) return next->second;
  const Range gap{next == by_end_.begin() ? 0 : std::prev(next)->first,
                  next == by_end_.end() ? Range::top : next->second->range.start};
  recent.gaps[recent.next++ % recent.gaps.size()] = {gap, last_addition_};
  return nullptr;
}

void DeviceMemories::copy_now(std::byte* to, Bytes from) const {
  std::shared_ptr<const DeviceMemory> device;
  for (const Range side : {Range::of(from), Range::of({to, from.size()})}) {
    std::shared_ptr<const DeviceMemory> found = find(side);
    if (!found) continue;
    found->require_whole(side);
    if (!found->can_be_copied()) raise(Code::invalid_argument, "only a card can reach the memory of a dmabuf");
    device = std::move(found);
  }
  if (!device) return void(std::copy_n(from.data(), from.size(), to));
  require_of_domain(or_empty(device->gpu->name), [&](heddle_error* error) {
    return device->domain->copy_now(device->gpu, to, from.data(), from.size(), error);
  });
}

std::string DeviceMemories::pci_address() const {
  const std::shared_lock lock(mutex_);
  return gpus_.empty() ? "" : or_empty(gpus_.front().gpu->pci_address);
}

}  // namespace heddle::detail
