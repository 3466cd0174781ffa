// Graph captures. They record nothing: all that is kept of one is which calls it forbids.
#pragma once

#include <map>
#include <string_view>
#include <thread>

#include "gpu/abi.hpp"

namespace softnic::gpu {

class Captures {
 public:
  Result begin(const void* stream, CaptureMode mode);
  Result end(const void* stream);

  /// Is this an unsafe call, which `refuses_unsafe_call`?
  bool refuses(std::string_view call);
  /// Does a capture forbid this thread such calls? Each one that does is then invalidated.
  bool refuses_unsafe_call();

 private:
  struct Capture {
    CaptureMode mode = CaptureMode::global;
    std::thread::id thread = std::this_thread::get_id();
    bool is_invalidated = false;
  };

  std::map<const void*, Capture> by_stream_;
};

}  // namespace softnic::gpu
