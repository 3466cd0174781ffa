#include "context/device_arena.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "memory/context_memory.hpp"

namespace heddle::detail {

DeviceArena::DeviceArena(Environment& environment, std::size_t size, std::int64_t gpu) : shared_(environment.memory()) {
  const heddle_domain& domain = environment.domain().calls();
  const heddle_gpu& owner = environment.domain().find_gpu(gpu);
  void* data = nullptr;
  require_of_domain("device memory", [&](heddle_error* error) { return domain.allocate(&owner, size, &data, error); });
  allocation_ = {data, {&domain, &owner}};
  range_ = Range::of({static_cast<std::byte*>(data), size});
  adopt(domain, true);
}

DeviceArena::DeviceArena(Environment& environment, Range range, bool writable)
    : shared_(environment.memory()), range_(range) {
  adopt(environment.domain().calls(), writable);
}

DeviceArena::DeviceArena(Environment& environment, Range range, int dmabuf, std::uint64_t offset)
    : shared_(environment.memory()), range_(range) {
  Descriptor own(::fcntl(dmabuf, F_DUPFD_CLOEXEC, 0));
  struct stat status = {};
  if (!own || ::fstat(own.get(), &status) != 0) throw Error(system_failure(errno, "the dmabuf's descriptor"));
  if (!lies_within(offset, range.size(), static_cast<std::uint64_t>(status.st_size)))
    raise(Code::invalid_argument, "at offset {} they reach past the dmabuf's {} bytes", offset, status.st_size);
  if (range.start == 0 || (range.start - offset) % page_size() != 0) {
    raise(Code::invalid_argument, "the address {:#x} is null, or differs from the offset {} modulo the page size",
          range.start, offset);
  }
  add({.range = range, .dmabuf = {std::move(own), offset}});
}

DeviceArena::~DeviceArena() {
  shared_.arenas.remove(range_);
  shared_.devices.remove(range_);
}

void DeviceArena::adopt(const heddle_domain& domain, bool writable) {
  const void* const data = range_.bytes().data();
  const heddle_gpu* gpu = nullptr;
  const Status fault =
      call_domain("device memory", [&](heddle_error* error) { return domain.adopt(data, range_.size(), &gpu, error); });
  if (!fault.ok())
    throw Error(fault.code() == Code::invalid_setting ? Code::invalid_argument : fault.code(), fault.message());
  DeviceMemory memory{range_, writable, &domain, gpu};
  memory.note_pages();
  add(std::move(memory));
}

/// The arenas refuse what overlaps other `Memory`.
void DeviceArena::add(DeviceMemory memory) {
  shared_.arenas.add(range_, memory.is_writable, Arenas::at_first_use);
  try {
    shared_.devices.add(std::move(memory));
  } catch (...) {
    shared_.arenas.remove(range_);
    throw;
  }
}

}  // namespace heddle::detail
