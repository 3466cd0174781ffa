// An nbdkit filter that stops the block server at a chosen request, so that a kill is certain to fall in mid-run.
// Once the file stop-at-read or stop-at-write holds a number, that many such requests later it removes the file and
// sends SIGSTOP to the process in server.pid.
#include <nbdkit-filter.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <fstream>

namespace {

void count_toward(const char* file, std::atomic<int>& seen) {
  int wanted = 0;
  if (!(std::ifstream(file) >> wanted) || ++seen < wanted || ::unlink(file) != 0) return;
  seen = 0;
  if (pid_t server = 0; std::ifstream("server.pid") >> server) ::kill(server, SIGSTOP);
}

int read_at(nbdkit_next* next, void*, void* buffer, uint32_t count, uint64_t offset, uint32_t flags, int* error) {
  static std::atomic<int> seen;
  count_toward("stop-at-read", seen);
  return next->pread(next, buffer, count, offset, flags, error);
}

int write_at(nbdkit_next* next, void*, const void* data, uint32_t count, uint64_t offset, uint32_t flags, int* error) {
  static std::atomic<int> seen;
  count_toward("stop-at-write", seen);
  return next->pwrite(next, data, count, offset, flags, error);
}

nbdkit_filter filter = {.name = "tripwire", .pread = read_at, .pwrite = write_at};

}  // namespace

NBDKIT_REGISTER_FILTER(filter)
