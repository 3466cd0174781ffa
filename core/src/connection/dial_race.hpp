#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "connection/control_socket.hpp"

namespace heddle::detail {

/// Dials a host's addresses until one answers. An address may drop packets without a word, so the next one does not
/// wait for it to fail, but starts beside it after a moment.
class DialRace {
 public:
  static constexpr std::chrono::milliseconds head_start{250};

  /// `task` is woken when a dial has ended.
  DialRace(WorkerParts& worker, const Task& task) : worker_(worker), task_(task) {}

  /// With no `sources`, the kernel chooses where to dial from.
  void reset(const std::vector<Address>& targets, std::vector<Address> sources);
  /// Another race, to this address alone.
  void repeat(const Address& target) { reset({target}, sources_); }

  /// Starts what is due. Gives the first socket that has connected, and drops the others. Throws `Error` once all have
  /// failed.
  std::unique_ptr<ControlSocket> advance();
  /// How soon to advance, even if no dial has ended.
  [[nodiscard]] Clock::duration patience() const noexcept;
  void stop() noexcept { under_way_.clear(); }

  /// The addresses that have been dialled.
  [[nodiscard]] std::string describe() const;
  /// Why those that have failed did, as a sentence, or nothing.
  [[nodiscard]] std::string failures() const;

 private:
  void start_next();
  void note_failure(const Address& target, const Error& error);

  WorkerParts& worker_;
  const Task& task_;
  std::deque<Address> targets_;
  std::vector<Address> sources_;
  std::vector<std::unique_ptr<ControlSocket>> under_way_;
  std::vector<std::string> dialled_;
  std::vector<std::string> failures_;
  Status failure_;
  Clock::time_point next_start_;
};

}  // namespace heddle::detail
