#include "child.hpp"

#include <rdma/fabric.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace rig {

void expect(bool holds, const char* text) {
  if (holds) return;
  std::fprintf(stderr, "expected: %s\n", text);
  ::_exit(1);
}

bool passes_in_child(const Variables& variables, const std::function<void()>& body) {
  std::fflush(nullptr);
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(60);
    for (const auto& [name, value] : variables) ::setenv(name.c_str(), value.c_str(), 1);
    try {
      body();
    } catch (const std::exception& failure) {
      std::fprintf(stderr, "thrown: %s\n", failure.what());
      ::_exit(1);
    }
    ::_exit(0);
  }
  int status = -1;
  return child > 0 && ::waitpid(child, &status, 0) == child && status == 0;
}

void start_libfabric_first() {
  fi_info* providers = nullptr;
  EXPECT(fi_getinfo(FI_VERSION(1, 17), nullptr, nullptr, FI_PROV_ATTR_ONLY, nullptr, &providers) == 0);
  fi_freeinfo(providers);
}

}  // namespace rig
