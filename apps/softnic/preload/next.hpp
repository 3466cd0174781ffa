#pragma once

#include <dlfcn.h>

#include <atomic>

namespace softnic {

/// The definition that ours hides: libc's, or a sanitizer's. It is found on first use, because other libraries'
/// constructors may call before ours have run.
template <class Function>
class Next {
 public:
  constexpr explicit Next(const char* name) : name_(name) {}

  template <class... Arguments>
  auto operator()(Arguments... arguments) {
    if (!function_) function_ = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name_));
    return function_.load()(arguments...);
  }

 private:
  const char* name_;
  std::atomic<Function*> function_{nullptr};
};

}  // namespace softnic
