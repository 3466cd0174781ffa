// Device memory, ours and the program's. heddle/domain.h says what each call does. They throw `Failure`.
#pragma once

#include <unistd.h>

#include "gpu.hpp"

namespace heddle::cuda {

inline Address page_floor(Address address) noexcept { return address - address % ::sysconf(_SC_PAGESIZE); }
inline Address page_ceiling(Address address) noexcept { return page_floor(address + ::sysconf(_SC_PAGESIZE) - 1); }

Address allocate(const Gpu& gpu, std::size_t length);
void release(const Gpu& gpu, Address data);
const Gpu& adopt(Address data, std::size_t length);
std::uint64_t identity(const Gpu& gpu, Address data, std::size_t length);
void copy_now(const Gpu& gpu, Address to, Address from, std::size_t length);

/// The pages of managed memory move. A stream-ordered pool's have no dmabuf, and once they are freed the driver may not
/// even be asked whether they have been.
bool must_be_staged(Address data);

}  // namespace heddle::cuda
