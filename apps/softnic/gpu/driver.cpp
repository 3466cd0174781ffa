#include "gpu/driver.hpp"

#include <pthread.h>

#include <cstdlib>

namespace softnic::gpu {
namespace {

constinit bool forked = false;

}  // namespace

Driver& Driver::get() {
  static Driver& driver = *new Driver;
  return driver;
}

Result Driver::initialize() {
  if (initialized) return Result::success;
  const char* variable = std::getenv(gpus_variable);
  for (std::string_view rest = variable ? variable : ""; rest.find(',') != rest.npos;) {
    const std::string_view item = rest.substr(0, rest.find(','));
    gpus.push_back({.index = static_cast<int>(gpus.size()),
                    .pci_address = std::string{item.substr(0, item.find(no_dmabuf_mark))},
                    .exports_dmabufs = !item.ends_with(no_dmabuf_mark),
                    .orders_writes = std::getenv(ordered_writes_variable) != nullptr});
    rest.remove_prefix(item.size() + 1);
  }
  if (gpus.empty()) return Result::no_device;
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
  initialized = true;
  return Result::success;
}

bool Driver::should_fail(std::string_view call) {
  const auto planned = failures.find(without_version(call));
  if (planned == failures.end() || planned->second <= 0) return false;
  --planned->second;
  return true;
}

void Driver::check_not_destroyed(std::string_view call, const void* handle) const {
  if (destroyed_with_context.contains(handle))
    abort_with("%s uses a stream or event whose context has been reset or destroyed", std::string{call}.c_str());
}

bool is_forked() { return forked; }

// Not thread_local, whose destructor would run before those of the program's statics, which may still call us.
std::vector<Gpu*>& thread_contexts() {
  using Stack = std::vector<Gpu*>;
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    if (pthread_key_create(&made, [](void* stack) { delete static_cast<Stack*>(stack); }) != 0)
      abort_with("the process has no thread-specific key left");
    return made;
  }();
  if (!pthread_getspecific(key)) pthread_setspecific(key, new Stack);
  return *static_cast<Stack*>(pthread_getspecific(key));
}

}  // namespace softnic::gpu
