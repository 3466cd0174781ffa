// What a test may ask the unruly provider, if it links to it.
#pragma once

#include <cstddef>

namespace heddle::unruly {

/// What the core has been given and has not given back, in the whole process.
struct Census {
  std::size_t transports = 0;
  std::size_t connections = 0;
  std::size_t registrations = 0;
};

[[gnu::visibility("default")]] Census census();

}  // namespace heddle::unruly
