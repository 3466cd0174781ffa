#pragma once

#include <fmt/core.h>

#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "heddle/context.hpp"

namespace spdlog {
class logger;  // NOLINT(readability-identifier-naming): spdlog's name
}

namespace heddle::detail {

/// A context's private logger, which spdlog's registry never sees. Thread-safe.
class Log {
 public:
  /// `level` is a value of the log.level setting.
  Log(std::string_view level, LogHandler handler);

  template <class... Args>
  void write(LogLevel level, fmt::format_string<const Args&...> format, const Args&... args) noexcept {
    emit(level, format, fmt::make_format_args(args...));
  }

  /// For a condition that would otherwise be reported for every connection or transfer.
  void warn_once(std::string_view topic, std::string_view message) noexcept;

 private:
  void emit(LogLevel level, fmt::string_view format, fmt::format_args arguments) noexcept;

  const bool has_handler_;
  std::shared_ptr<spdlog::logger> logger_;
  std::mutex mutex_;
  std::set<std::string, std::less<>> topics_;
};

/// What a thread of ours has logged for a program's handler, which expects calls only from the program's own threads.
class HeldLog {
 public:
  /// While it lives, this thread's lines are held.
  class Scope {
   public:
    explicit Scope(HeldLog& held) noexcept;
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();
  };

  /// Writes them now. Their logs must still be alive.
  void release() noexcept;

 private:
  friend class Log;

  struct Line {
    Log* log;
    LogLevel level;
    std::string text;
  };

  std::vector<Line> lines_;
};

}  // namespace heddle::detail
