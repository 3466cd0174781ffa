#include "support/device_bytes.hpp"

#include <algorithm>
#include <cstring>

#include "support/soft_gpu.hpp"

namespace heddle::test {
namespace {

const Context* device_context = nullptr;

}  // namespace

OnDevice::OnDevice(const Context& context) { device_context = &context; }
OnDevice::~OnDevice() { device_context = nullptr; }

Memory OnDevice::allocate(std::size_t size) {
  return device_context ? device_context->allocate(size, {.kind = MemoryKind::device}) : Memory();
}

bool is_on_device(Bytes bytes) { return device_context && device_context->is_device_memory(bytes); }

std::vector<std::byte> contents(Bytes bytes) {
  if (!is_on_device(bytes)) return {bytes.begin(), bytes.end()};
  std::vector<std::byte> copy(bytes.size());
  soft_gpu::is_present() ? soft_gpu::peek(copy, bytes) : device_context->copy(copy, bytes);
  return copy;
}

void overwrite(MutableBytes to, Bytes from) {
  if (is_on_device(from)) return overwrite(to, contents(from));
  if (!is_on_device(to)) return void(std::copy_n(from.data(), from.size(), to.data()));
  soft_gpu::is_present() ? soft_gpu::poke(to, from) : device_context->copy(to, from);
}

void wipe(MutableBytes bytes, std::byte value) {
  if (is_on_device(bytes)) {
    const std::vector values(std::min<std::size_t>(bytes.size(), 1 << 20), value);
    for (; bytes.size() > values.size(); bytes = bytes.subspan(values.size())) overwrite(bytes, values);
    return overwrite(bytes, Bytes(values).first(bytes.size()));
  }
  if (!bytes.empty()) std::memset(bytes.data(), static_cast<int>(value), bytes.size());
}

bool are_equal(Bytes one, Bytes other) {
  if (is_on_device(one)) return are_equal(other, contents(one));
  if (is_on_device(other)) return are_equal(one, contents(other));
  return one.size() == other.size() && (one.empty() || std::memcmp(one.data(), other.data(), one.size()) == 0);
}

std::byte latest(const std::byte& byte) {
  if (!is_on_device({&byte, 1})) return static_cast<const volatile std::byte&>(byte);
  std::byte copy{};
  device_context->copy({&copy, 1}, {&byte, 1});
  return copy;
}

}  // namespace heddle::test
