#pragma once

#include <exception>
#include <utility>

namespace heddle::detail {

/// Lets a plugin call back into code that may throw. The exception waits until the plugin has returned.
template <class Body>
class Relay {
 public:
  explicit Relay(Body body) : body_(std::move(body)) {}

  /// A visitor, to be passed with the relay's address.
  template <class... Arguments>
  static void call(void* relay, Arguments... arguments) noexcept try {
    if (auto& self = *static_cast<Relay*>(relay); !self.thrown_) self.body_(arguments...);
  } catch (...) {
    static_cast<Relay*>(relay)->thrown_ = std::current_exception();
  }

  void rethrow() const {
    if (thrown_) std::rethrow_exception(thrown_);
  }

 private:
  Body body_;
  std::exception_ptr thrown_;
};

}  // namespace heddle::detail
