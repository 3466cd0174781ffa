// The calls on streams, their copies and their events.
#include <algorithm>

#include "gpu/driver.hpp"

namespace softnic::gpu {
namespace {

/// Empty unless the bytes lie in one allocation, or may be the program's own host memory.
std::optional<Operand> find_operand(Allocations& allocations, Address address, uint64_t length) {
  Allocation* allocation = allocations.find(address);
  const bool valid = allocation
                         ? allocation->accessible && allocation->holds(address, length)
                         : address != 0 && length <= ~address && !allocations.touches_device_addresses(address, length);
  return valid ? std::optional{Operand{allocation, address}} : std::nullopt;
}

/// All of `length`, unless it runs on from one mapping within the same reservation.
uint64_t first_piece(Allocations& allocations, Address address, uint64_t length) {
  if (!allocations.find_reservation(address).holds(address, length)) return length;
  const Allocation* mapping = allocations.find(address);
  return mapping ? std::min(length, mapping->start + mapping->size - address) : length;
}

Result query(Driver& driver, Event& event) {
  if (event.stream && event.stream->ended() < event.position) {
    if (!std::exchange(event.queried, true) || driver.holds_copies) return Result::not_ready;
    event.failed = !event.stream->run_until(event.position, driver.copy_failures);
  }
  return event.failed ? Result::illegal_address : Result::success;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

Result cuStreamCreate(void** handle, unsigned flags) {
  return with_context(__func__, [&](Driver& driver, Gpu& gpu) {
    if (!handle || flags > 1) return Result::invalid_value;
    *handle = reinterpret_cast<void*>(++driver.last_handle);
    driver.streams[*handle] = std::make_shared<Stream>(gpu);
    return Result::success;
  });
}

Result cuStreamDestroy_v2(void* handle) {
  return with_stream(__func__, handle, [&](Driver& driver, const auto& stream) {
    if (reinterpret_cast<uintptr_t>(handle) <= last_default_stream) return Result::invalid_handle;
    stream->run_all();
    driver.streams.erase(handle);
    return Result::success;
  });
}

Result cuStreamSynchronize(void* handle) {
  return with_stream(__func__, handle, [](Driver&, const auto& stream) {
    stream->run_all();
    return Result::success;
  });
}

Result cuMemcpyAsync(Address to, Address from, size_t length, void* handle) {
  return with_stream(__func__, handle, [&](Driver& driver, const auto& stream) {
    if (length == 0) return Result::success;
    std::vector<Copy> pieces;
    for (uint64_t done = 0; done < length; done += pieces.back().length) {
      const uint64_t piece = std::min(first_piece(driver.allocations, to + done, length - done),
                                      first_piece(driver.allocations, from + done, length - done));
      const auto target = find_operand(driver.allocations, to + done, piece);
      const auto source = find_operand(driver.allocations, from + done, piece);
      if (!target || !source) return Result::invalid_value;
      pieces.push_back({.to = *target, .from = *source, .length = piece});
    }
    for (const Copy& piece : pieces) stream->submit(piece);
    ++driver.counts.copies;
    driver.counts.copied_bytes += length;
    return Result::success;
  });
}

Result cuMemsetD8Async(Address to, unsigned char value, size_t length, void* handle) {
  return with_stream(__func__, handle, [&](Driver& driver, const auto& stream) {
    if (length == 0) return Result::success;
    const auto target = find_operand(driver.allocations, to, length);
    if (!target || !target->allocation) return Result::invalid_value;
    stream->submit({.to = *target, .length = length, .fill = std::byte{value}});
    return Result::success;
  });
}

Result cuEventCreate(void** handle, unsigned flags) {
  return with_context(__func__, [&](Driver& driver, Gpu& gpu) {
    if (!handle || flags > 7) return Result::invalid_value;
    *handle = reinterpret_cast<void*>(++driver.last_handle);
    driver.events[*handle] = {.gpu = &gpu};
    return Result::success;
  });
}

Result cuEventDestroy_v2(void* handle) {
  return with_context(__func__, [&](Driver& driver, Gpu&) {
    driver.check_not_destroyed("cuEventDestroy", handle);
    return driver.events.erase(handle) != 0 ? Result::success : Result::invalid_handle;
  });
}

Result cuEventRecord(void* handle, void* stream_handle) {
  return with_stream(__func__, stream_handle, [&](Driver& driver, const auto& stream) {
    driver.check_not_destroyed("cuEventRecord", handle);
    const auto found = driver.events.find(handle);
    if (found == driver.events.end() || found->second.gpu != &stream->gpu()) return Result::invalid_handle;
    found->second = {.gpu = &stream->gpu(), .stream = stream, .position = stream->submitted()};
    return Result::success;
  });
}

Result cuEventQuery(void* handle) {
  return with_driver(__func__, [&](Driver& driver) {
    driver.check_not_destroyed("cuEventQuery", handle);
    const auto found = driver.events.find(handle);
    return found == driver.events.end() ? Result::invalid_handle : query(driver, found->second);
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace softnic::gpu
