#pragma once

#include <cstddef>
#include <functional>

#include "heddle/message.hpp"

namespace heddle::test {

/// In each round, another thread unmaps `size` bytes while this one maps them again as soon as the kernel lets it, and
/// then calls `use`. Returns in how many rounds it had them before that munmap had returned. While that is none, it
/// goes on past `rounds`, for up to a minute.
unsigned race_for_an_address(std::size_t size, unsigned rounds, const std::function<void(MutableBytes)>& use);

}  // namespace heddle::test
