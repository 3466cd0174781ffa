#pragma once

#include "rpc/posting.hpp"

namespace heddle::rpc::detail {

/// One operation at a time, whose callback must not run once its owner has moved on or been destroyed. Cancelling alone
/// does not ensure that.
class Step {
 public:
  Step() noexcept = default;
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;
  ~Step() { stop(); }

  /// Stops the previous one. Throws if memory has run out.
  template <class T, class Callback>
  void take(Operation<T> operation, Callback callback) {
    auto next = std::make_shared<Canceller>(operation.canceller());
    operation.then(
        [this, current = std::weak_ptr(next), callback = std::move(callback)](const Status& status, auto... result) {
          if (current.expired()) return;
          current_.reset();
          callback(status, std::move(result)...);
        });
    stop();
    current_ = std::move(next);
  }

  void stop() noexcept {
    if (const auto last = std::exchange(current_, nullptr)) last->cancel();
  }
  [[nodiscard]] bool is_taken() const noexcept { return current_ != nullptr; }

 private:
  std::shared_ptr<Canceller> current_;
};

}  // namespace heddle::rpc::detail
