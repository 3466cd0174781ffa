#include "rail/rail.hpp"

#include <algorithm>

#include "plugin/inspection.hpp"
#include "wire/messages.hpp"

namespace heddle::detail {

Rail::Rail(Environment& environment, Transport opened) : log_(environment.logger()), transport_(std::move(opened)) {
  if (calls().wait_descriptor && calls().arm) wait_descriptor_ = calls().wait_descriptor(handle());
  memory_.emplace(environment, *this);
  staging_.emplace(*this, max_staged(), environment.tuning().staging_budget);
  log_.write(LogLevel::info, "opened {} on {}, path {}", name(), capabilities().device, capabilities().path);
}

Rail::~Rail() { staging_->deregister(); }

std::size_t Rail::max_staged() const noexcept {
  // About where the copy costs as much as the check of a buffer that is not copied.
  constexpr std::size_t worth_copying = wire::header_size + 32768;
  const bool takes_tails = can(HEDDLE_CAP_TAIL) && can(HEDDLE_CAP_ABORT) && !can(HEDDLE_CAP_REGISTER_LOCAL);
  return std::min<std::size_t>(capabilities().max_message, takes_tails ? worth_copying : SIZE_MAX);
}

std::shared_ptr<const std::vector<Detail>> Rail::describe(heddle_connection* connection) {
  std::vector<Detail> details = describe_connection(calls(), connection);
  if (!last_details_ || *last_details_ != details) {
    last_details_ = std::make_shared<const std::vector<Detail>>(std::move(details));
  }
  return last_details_;
}

}  // namespace heddle::detail
