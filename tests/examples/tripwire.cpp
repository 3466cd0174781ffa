// An nbdkit filter that stops the block server at a chosen request, so that a kill is certain to fall in mid-run.
// Once the file stop-at-read or stop-at-write holds a number, that many such requests later it removes the file and
// sends SIGSTOP to the process in server.pid.
#include <nbdkit-filter.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <string>

namespace {

bool is_stopped(const std::filesystem::directory_entry& thread) {
  std::string line;
  return !std::getline(std::ifstream(thread.path() / "stat"), line) || line.at(line.rfind(')') + 2) == 'T';
}

/// One thread takes the signal. Until it has had a processor, the others go on serving.
void stop(pid_t server) {
  ::kill(server, SIGSTOP);
  for (int look = 0; look < 20'000; ++look) {
    std::error_code gone;
    const std::filesystem::directory_iterator threads("/proc/" + std::to_string(server) + "/task", gone);
    if (std::all_of(begin(threads), end(threads), is_stopped)) return;
    ::usleep(1000);
  }
}

void count_toward(const char* file, int& seen) {
  static std::mutex one_at_a_time;  // so that no request passes while the server is being stopped
  const std::lock_guard lock(one_at_a_time);
  int wanted = 0;
  if (!(std::ifstream(file) >> wanted) || ++seen < wanted || ::unlink(file) != 0) return;
  seen = 0;
  if (pid_t server = 0; std::ifstream("server.pid") >> server) stop(server);
}

int read_at(nbdkit_next* next, void*, void* buffer, uint32_t count, uint64_t offset, uint32_t flags, int* error) {
  static int seen = 0;
  count_toward("stop-at-read", seen);
  return next->pread(next, buffer, count, offset, flags, error);
}

int write_at(nbdkit_next* next, void*, const void* data, uint32_t count, uint64_t offset, uint32_t flags, int* error) {
  static int seen = 0;
  count_toward("stop-at-write", seen);
  return next->pwrite(next, data, count, offset, flags, error);
}

nbdkit_filter filter = {.name = "tripwire", .pread = read_at, .pwrite = write_at};

}  // namespace

NBDKIT_REGISTER_FILTER(filter)
