#include "operator_new.h"

#include <cstdlib>
#include <new>

namespace {

thread_local std::size_t asked = 0;
thread_local std::size_t still_allowed = 0;
thread_local std::size_t still_refused = 0;

}  // namespace

size_t allocations() { return asked; }

void ration_allocations(size_t allowed, size_t refused) {
  still_allowed = allowed;
  still_refused = refused;
}

void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
  ++asked;
  if (still_allowed != 0) {
    --still_allowed;
  } else if (still_refused != 0) {
    --still_refused;
    return nullptr;
  }
  return std::malloc(size + 1);
}
void* operator new(std::size_t size) {
  if (void* memory = operator new(size, std::nothrow)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
