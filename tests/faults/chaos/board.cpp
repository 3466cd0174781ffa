#include "faults/chaos/board.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>

namespace heddle::test::chaos {

Board& board() {
  // Not constructed, so that pages of lives that never begin stay untouched. All zeros is its first state.
  static void* const memory = ::mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) std::abort();
  return *static_cast<Board*>(memory);
}

void fail_run(const std::string& complaint) {
  std::fprintf(stderr, "ERROR in chaos, HEDDLE_TEST_SEED=%" PRIu64 ", process %d: %s\n", board().seed, ::getpid(),
               complaint.c_str());
  board().has_failed = true;
  ::_exit(1);
}

}  // namespace heddle::test::chaos
