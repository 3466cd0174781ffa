#include "receive_buffers.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include <cerrno>

#include "failure.hpp"

namespace heddle::verbs {
namespace {

constexpr std::size_t cache_line = 64;

std::byte* map_pages(std::size_t length) {
  void* memory = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (const int error = errno; memory == MAP_FAILED) {
    throw Failure(HEDDLE_CAUSE_LIMIT, fmt::format("cannot map {}: {}", size_text(length), errno_text(error)));
  }
  return static_cast<std::byte*>(memory);
}

}  // namespace

ReceiveBuffers::ReceiveBuffers(const Device& device, std::uint32_t count, std::uint32_t slot_size) try
    : count_(count),
      slot_size_(slot_size),
      stride_((slot_size + cache_line - 1) / cache_line * cache_line),
      memory_(map_pages(count * stride_), Unmapper{count * stride_}),
      region_(device.pin({memory_.get(), count * stride_}, HEDDLE_ACCESS_LOCAL_WRITE)) {
} catch (const Failure& failure) {
  throw Failure(failure.cause(), fmt::format("{}. This memory is for {} receive slots (verbs.receive_queue) of {} "
                                             "bytes (verbs.message_size)",
                                             failure.what(), count, slot_size));
}

void ReceiveBuffers::Unmapper::operator()(std::byte* memory) const noexcept { munmap(memory, length); }

}  // namespace heddle::verbs
