#include "base/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>

#include <utility>

#include "base/standard_streams.hpp"
#include "common/descriptor.hpp"

namespace heddle::detail {
namespace {

// Both enumerations run debug, info, warning, error.
constexpr int level_offset = spdlog::level::debug;

thread_local HeldLog* held_log = nullptr;

class HandlerSink : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit HandlerSink(LogHandler handler) : handler_(std::move(handler)) {}

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    handler_(static_cast<LogLevel>(message.level - level_offset), {message.payload.data(), message.payload.size()});
  }
  void flush_() override {}

  LogHandler handler_;
};

class StandardErrorSink : public spdlog::sinks::base_sink<std::mutex> {
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    write_to_standard_error({line.data(), line.size()});
  }
  void flush_() override {}
};

spdlog::sink_ptr make_sink(LogHandler handler) {
  if (handler) return std::make_shared<HandlerSink>(std::move(handler));
  return std::make_shared<StandardErrorSink>();
}

}  // namespace

Log::Log(std::string_view level, LogHandler handler)
    : has_handler_(handler != nullptr),
      logger_(std::make_shared<spdlog::logger>("heddle", make_sink(std::move(handler)))) {
  logger_->set_level(spdlog::level::from_str(std::string(level)));
  logger_->set_pattern("%n[%P] %l: %v");
  // spdlog's own would print to whatever has descriptor 2.
  logger_->set_error_handler(
      [](const std::string& what) { write_to_standard_error("heddle: cannot log: " + what + "\n"); });
  // A context makes its log first, and so before any plugin or the libraries behind it open a descriptor.
  reserve_standard_descriptors();
}

void Log::emit(LogLevel level, fmt::string_view format, fmt::format_args arguments) noexcept {
  const auto native = static_cast<spdlog::level::level_enum>(static_cast<int>(level) + level_offset);
  if (!logger_->should_log(native)) return;
  try {
    if (has_handler_ && held_log) return held_log->lines_.push_back({this, level, fmt::vformat(format, arguments)});
    logger_->log(native, spdlog::string_view_t(fmt::vformat(format, arguments)));
  } catch (...) {  // NOLINT(bugprone-empty-catch): there is nowhere to report that the log failed
  }
}

void Log::warn_once(std::string_view topic, std::string_view message) noexcept {
  try {
    const std::lock_guard lock(mutex_);
    if (topics_.contains(topic)) return;
    topics_.emplace(topic);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): then it is only said again
  }
  write(LogLevel::warning, "{}", message);
}

HeldLog::Scope::Scope(HeldLog& held) noexcept { held_log = &held; }

HeldLog::Scope::~Scope() { held_log = nullptr; }

void HeldLog::release() noexcept {
  for (const Line& line : std::exchange(lines_, {})) line.log->write(line.level, "{}", line.text);
}

}  // namespace heddle::detail
