#pragma once

#include <functional>
#include <string>
#include <vector>

#include "connection/setup_queue.hpp"
#include "peer/worker_parts.hpp"

namespace heddle::detail {

/// Gets a handshake what may take long to get, one thing at a time, without blocking. Each call runs `then` at once if
/// the answer is at hand, and otherwise as a later step of the task. What it throws, now or then, stops the task.
class Preparation {
 public:
  Preparation(WorkerParts& worker, Task& task) noexcept : worker_(worker), waiter_(task) {}

  /// `host` is a name, an address or an interface. There is at least one address.
  void look_up(const std::string& host, std::uint16_t port, std::function<void(std::vector<Address>)> then);
  /// `entry` is one of the preference list's.
  void list(const std::string& entry, std::function<void(const Choices&)> then);
  /// `local` is the control socket's address. The routes are null if there is none, and the status says why.
  void find_routes(const Candidate& candidate, const Address& local,
                   const std::function<void(const Routes&, const Status&)>& then);
  /// The rail is null if it cannot be opened, and the status says why.
  void open(const Candidate& candidate, const std::string& route, const Address& local,
            const std::function<void(Rail*, const Status&)>& then);

  /// The pending `then` does not run.
  void cancel() noexcept;
  [[nodiscard]] bool is_pending() const noexcept { return waiter_.step != nullptr; }
  /// What is pending, for an error.
  [[nodiscard]] std::string describe() const;

 private:
  void await(std::shared_ptr<SetupStep> step, std::function<void(SetupStep&)> then);
  [[nodiscard]] Rail* find_rail(const Candidate& candidate, const std::string& route, const Address& local) const;

  WorkerParts& worker_;
  SetupQueue::Waiter waiter_;
};

}  // namespace heddle::detail
