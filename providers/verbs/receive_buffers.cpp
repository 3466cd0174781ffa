#include "receive_buffers.hpp"

#include <fmt/core.h>

#include "failure.hpp"

namespace heddle::verbs {
namespace {

constexpr std::size_t cache_line = 64;

}  // namespace

ReceiveBuffers::ReceiveBuffers(const Device& device, std::uint32_t count, std::uint32_t slot_size) try
    : count_(count),
      slot_size_(slot_size),
      stride_((slot_size + cache_line - 1) / cache_line * cache_line),
      pages_(device, count * stride_, HEDDLE_ACCESS_LOCAL_WRITE) {
} catch (const Failure& failure) {
  throw Failure(failure.cause(), fmt::format("{}. This memory is for {} receive slots (verbs.receive_queue) of {} "
                                             "bytes (verbs.message_size)",
                                             failure.what(), count, slot_size));
}

}  // namespace heddle::verbs
