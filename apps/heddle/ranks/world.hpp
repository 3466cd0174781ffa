#pragma once

#include <string>
#include <vector>

namespace heddle::app {

/// Whether a launcher has started this process as one of several.
bool is_one_of_many_ranks();

/// The processes that a launcher has started together. Calls throw `Error`, and all ranks make the same ones.
class World {
 public:
  World();
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World();

  [[nodiscard]] unsigned rank() const { return rank_; }
  [[nodiscard]] unsigned size() const { return size_; }
  [[nodiscard]] bool is_one_host() const { return is_one_host_; }

  /// Returns once all ranks have called it.
  void barrier() const;
  /// Likewise, with what each of them gave.
  std::vector<std::string> allgather(const std::string& text);

  /// Has the launcher end all ranks, this one too, with this exit status. One rank calls it alone, from any thread.
  [[noreturn]] void abort(int exit_status) const;

 private:
  std::string job_;
  unsigned rank_ = 0;
  unsigned size_ = 0;
  bool is_one_host_ = false;
  unsigned gathers_ = 0;
};

}  // namespace heddle::app
