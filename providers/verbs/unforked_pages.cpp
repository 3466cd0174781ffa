#include "unforked_pages.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "failure.hpp"

namespace heddle::verbs {
namespace {

std::byte* map_pages(std::size_t length) {
  void* memory = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (const int error = errno; memory == MAP_FAILED) {
    throw Failure(HEDDLE_CAUSE_LIMIT, fmt::format("cannot map {}: {}", size_text(length), errno_text(error)));
  }
  madvise(memory, length, MADV_DONTFORK);
  return static_cast<std::byte*>(memory);
}

}  // namespace

UnforkedPages::UnforkedPages(std::size_t length) : memory_(map_pages(length), Unmapper{length, getpid()}) {}

void UnforkedPages::Unmapper::operator()(std::byte* memory) const noexcept {
  if (getpid() == process) munmap(memory, length);
}

}  // namespace heddle::verbs
