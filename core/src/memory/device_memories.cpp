#include "memory/device_memories.hpp"

#include <fcntl.h>

#include <mutex>

#include "plugin/domain.hpp"
#include "plugin/extension.hpp"

namespace heddle::detail {

void DeviceMemory::require_whole(Range part) const {
  if (range.contains(part)) return;
  raise(Code::invalid_argument, "the {} bytes at {:#x} lie only partly in the {} bytes of device memory at {:#x}",
        part.size(), part.start, range.size(), range.start);
}

Status DeviceMemory::check_pages() const noexcept {
  if (!gpu) return {};
  if (identity == 0) return {Code::provider_unavailable, "the pages of managed memory may move"};
  if (domain->identity(gpu, range.bytes().data(), range.size()) == identity) return {};
  return failure(Code::invalid_argument, "the device memory at {:#x} has been freed since it was registered",
                 range.start);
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
  by_end_.emplace(added->range.end, added);
  if (!first_gpu_) first_gpu_ = added->gpu;
  note_bounds();
  if (!may_have_device_memory()) device_gate = ~std::uintptr_t{0};
}

void DeviceMemories::remove(Range range) noexcept {
  const std::lock_guard lock(mutex_);
  by_end_.erase(range.end);
  note_bounds();
}

void DeviceMemories::note_bounds() noexcept {
  lowest_ = by_end_.empty() ? Range::top : by_end_.begin()->second->range.start;
  highest_ = by_end_.empty() ? 0 : by_end_.rbegin()->first;
}

std::shared_ptr<const DeviceMemory> DeviceMemories::look_up(Range bytes) const noexcept {
  const std::shared_lock lock(mutex_);
  const auto next = by_end_.upper_bound(bytes.start);
  return next != by_end_.end() && next->second->range.overlaps(bytes) ? next->second : nullptr;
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
  return first_gpu_ ? or_empty(first_gpu_->pci_address) : "";
}

}  // namespace heddle::detail
