// One side of a contender: a pinned process that sleeps until the driver gives it a trial.
#pragma once

#include <span>
#include <string>

#include "agents/trial.hpp"
#include "heddle/message.hpp"
#include "process/line_stream.hpp"

namespace heddle::versus {

/// What is measured. Both sides make the same calls.
class Subject {
 public:
  virtual ~Subject() = default;
  virtual void progress() {}
  /// Sends from `out` and receives into `in`. On the client it returns only once all has arrived.
  virtual void run(const Trial& trial, Bytes out, MutableBytes in) = 0;
};

class Agent {
 public:
  /// The descriptor and the size of the memory that the driver gives to both sides.
  static constexpr int shared_descriptor = 3;
  static constexpr std::size_t shared_size = std::size_t{2} << 20;

  /// The arguments are "client" or "server", and then those of `body`. Returns the exit status.
  static int main(std::span<char*> arguments, void (*body)(Agent&, std::span<char*>));

  /// The client sends first, and its clock counts.
  [[nodiscard]] bool is_client() const { return client_; }
  /// Zeroed at first, and aligned to a page.
  [[nodiscard]] MutableBytes shared() const;
  /// Gives the peer's address for ours.
  std::string swap(const std::string& address);
  /// Returns when the driver has gone.
  void serve(Subject& subject, const std::string& description);

 private:
  struct Board;

  Agent(app::LineStream& driver, bool client);
  Timing measure(Subject& subject, const Trial& trial);
  void meet(Subject& subject);
  double time_line();

  app::LineStream& driver_;
  bool client_;
  Board* board_;
  std::uint64_t meetings_ = 0;
  std::uint64_t crossings_ = 0;
};

}  // namespace heddle::versus
