#include "gpu/stream.hpp"

#include <algorithm>
#include <cstring>

namespace softnic::gpu {
namespace {

MutableBytes host_bytes(const Operand& side, uint64_t length) {
  return {reinterpret_cast<std::byte*>(side.address), length};
}

void copy_within_devices(const Operand& to, const Operand& from, uint64_t length) {
  std::vector<std::byte> block(std::min<uint64_t>(length, 1 << 18));
  for (uint64_t done = 0; done < length; done += block.size()) {
    const auto piece = MutableBytes{block}.first(std::min<uint64_t>(block.size(), length - done));
    from.allocation->read(from.address + done, piece);
    to.allocation->write(to.address + done, piece);
  }
}

}  // namespace

void Copy::run() const {
  if (fill && to.is_on_device()) {
    to.allocation->fill(to.address, length, *fill);
  } else if (fill) {
    std::ranges::fill(host_bytes(to, length), *fill);
  } else if (to.is_on_device() && from.is_on_device()) {
    copy_within_devices(to, from, length);
  } else if (to.is_on_device()) {
    to.allocation->write(to.address, host_bytes(from, length));
  } else if (from.is_on_device()) {
    from.allocation->read(from.address, host_bytes(to, length));
  } else {
    std::memmove(host_bytes(to, length).data(), host_bytes(from, length).data(), length);
  }
}

void Stream::submit(const Copy& copy) {
  for (Allocation* allocation : {copy.to.allocation, copy.from.allocation}) {
    if (allocation) ++allocation->pending_copies;
  }
  pending_.push_back(copy);
}

bool Stream::run_until(uint64_t position, int& failures) {
  const int planned = failures;
  for (; ended_ < position; ++ended_) {
    const Copy& copy = pending_.front();
    if (failures > 0) {
      --failures;
    } else {
      copy.run();
    }
    for (Allocation* allocation : {copy.to.allocation, copy.from.allocation}) {
      if (allocation) --allocation->pending_copies;
    }
    pending_.pop_front();
  }
  return failures == planned;
}

void Stream::run_all() {
  int failures = 0;
  run_until(submitted(), failures);
}

}  // namespace softnic::gpu
