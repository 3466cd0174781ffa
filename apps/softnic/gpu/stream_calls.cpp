// The calls on streams, their copies and their events.
#include "gpu/driver.hpp"

namespace softnic::gpu {
namespace {

/// Runs `body(driver, stream)`. The stream must be of the current context.
template <class Body>
Result with_stream(std::string_view call, const void* handle, Body body) {
  return with_context(call, [&](Driver& driver, Gpu& gpu) {
    const bool is_default = reinterpret_cast<uintptr_t>(handle) <= last_default_stream;
    const auto found = driver.streams.find(is_default ? &gpu : handle);
    if (found == driver.streams.end()) return Result::invalid_handle;
    return &found->second->gpu() == &gpu ? body(driver, found->second) : Result::invalid_context;
  });
}

/// Empty unless the bytes lie in one allocation, or may be the program's own host memory.
std::optional<Operand> find_operand(Allocations& allocations, Address address, uint64_t length) {
  Allocation* allocation = allocations.find(address);
  const bool valid = allocation
                         ? allocation->holds(address, length)
                         : address != 0 && length <= ~address && !allocations.touches_device_addresses(address, length);
  return valid ? std::optional{Operand{allocation, address}} : std::nullopt;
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
    const auto target = find_operand(driver.allocations, to, length);
    const auto source = find_operand(driver.allocations, from, length);
    if (!target || !source) return Result::invalid_value;
    stream->submit({.to = *target, .from = *source, .length = length});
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
    return driver.events.erase(handle) != 0 ? Result::success : Result::invalid_handle;
  });
}

Result cuEventRecord(void* handle, void* stream_handle) {
  return with_stream(__func__, stream_handle, [&](Driver& driver, const auto& stream) {
    const auto found = driver.events.find(handle);
    if (found == driver.events.end() || found->second.gpu != &stream->gpu()) return Result::invalid_handle;
    found->second = {.gpu = &stream->gpu(), .stream = stream, .position = stream->submitted()};
    return Result::success;
  });
}

Result cuEventQuery(void* handle) {
  return with_driver(__func__, [&](Driver& driver) {
    const auto found = driver.events.find(handle);
    return found == driver.events.end() ? Result::invalid_handle : query(driver, found->second);
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace softnic::gpu
