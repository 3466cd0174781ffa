#include "redial/redialler.hpp"

#include "base/failure.hpp"
#include "base/random.hpp"

namespace heddle::detail {
namespace {

constexpr std::chrono::hours longest_backoff(24);

bool is_final(const Status& failure) noexcept {
  switch (failure.code()) {
    case Code::invalid_argument:
    case Code::invalid_setting:
    case Code::protocol_error:
    case Code::provider_unavailable:
    case Code::access_denied:
    case Code::closed: return true;
    // A closed port has the same code as a listener's own refusal.
    case Code::refused:
      return std::string_view(failure.message()).find(": the listener refused: ") != std::string::npos;
    default: return false;
  }
}

}  // namespace

Redialler::Redialler(Worker& worker, std::string_view address, const PeerOptions& options, Report report)
    : worker_(worker),
      address_(address),
      options_{.greeting = options.greeting,
               .from = options.from,
               .timeout = options.dial_timeout,
               .secret = options.secret},
      first_backoff_(options.first_backoff),
      max_backoff_(options.max_backoff),
      backoff_(first_backoff_),
      jitter_(random_token<unsigned>()),
      report_(std::move(report)) {
  if (first_backoff_.count() <= 0 || max_backoff_ < first_backoff_ || max_backoff_ > longest_backoff) {
    raise(Code::invalid_argument, "a peer needs 0 < first_backoff <= max_backoff <= 24 h, but they are {} and {}",
          time_text(first_backoff_), time_text(max_backoff_));
  }
  if (options.dial_timeout.count() <= 0) raise(Code::invalid_argument, "a peer's dial_timeout must be above 0");
}

template <class T, class Callback>
void Redialler::take_step(Operation<T> operation, Callback callback) {
  auto step = std::make_shared<Step>(Step{operation.canceller(), !std::is_void_v<T>});
  operation.then([this, due = std::weak_ptr(step), callback](const Status& status, auto... result) {
    if (due.expired()) return;
    step_.reset();
    callback(status, std::move(result)...);
  });
  step_ = std::move(step);
}

void Redialler::dial() try {
  if (step_) return;
  const auto pause = next_dial_ - Clock::now();
  if (pause.count() <= 0) return begin_dial();
  take_step(worker_.timer(pause), [this](const Status&) {
    try {
      begin_dial();
    } catch (...) {
      report_(current_failure(), {}, true);
    }
  });
} catch (...) {
  raise_as_error();
}

void Redialler::begin_dial() {
  take_step(worker_.connect(address_, options_),
            [this](const Status& status, Endpoint endpoint) { end_dial(status, std::move(endpoint)); });
}

void Redialler::end_dial(const Status& status, Endpoint endpoint) {
  if (status.ok() || is_final(status)) {
    backoff_ = first_backoff_;
    return report_(status, std::move(endpoint), true);
  }
  std::uniform_int_distribution<std::chrono::nanoseconds::rep> pause(backoff_.count() / 2, backoff_.count());
  next_dial_ = Clock::now() + std::chrono::nanoseconds(pause(jitter_));
  backoff_ = std::min(2 * backoff_, max_backoff_);
  report_(status, {}, false);
}

void Redialler::rest() noexcept {
  if (step_ && !step_->is_dial) stop();
}

void Redialler::stop() noexcept {
  if (const auto step = std::exchange(step_, nullptr)) step->canceller.cancel();
}

}  // namespace heddle::detail
