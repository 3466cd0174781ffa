#include "rail/rail.hpp"

#include <algorithm>

#include "base/failure.hpp"
#include "common/descriptor.hpp"
#include "plugin/inspection.hpp"
#include "plugin/loader.hpp"
#include "wire/messages.hpp"

namespace heddle::detail {

Rail::Rail(Environment& environment, const Candidate& candidate, const std::string& device, const Address& local)
    : log_(environment.logger()), name_(candidate.name), local_(local), calls_(candidate.table) {
  const heddle_open_params params{.size = sizeof params,
                                  .host = &environment.host(),
                                  .variant = candidate.variant.c_str(),
                                  .device = device.c_str(),
                                  .local = local_.get()};
  heddle_transport* opened = nullptr;
  heddle_error error{};
  reserve_standard_descriptors();
  if (calls_.open(&params, &opened, &capabilities_, &error) != HEDDLE_OK) {
    throw Error(provider_failure(error, "cannot open " + name_));
  }
  handle_ = {opened, calls_.close};
  if (capabilities_.table) {
    calls_ = checked_table(capabilities_.table, "the provider " + name_);
    handle_.get_deleter() = calls_.close;
  }
  check_capabilities();
  if (calls_.wait_descriptor && calls_.arm) wait_descriptor_ = calls_.wait_descriptor(opened);
  memory_.emplace(environment, *this);
  staging_.emplace(*this, max_staged(), environment.tuning().staging_budget);
  log_.write(LogLevel::info, "opened {} on {}, path {}", name_, capabilities_.device, capabilities_.path);
}

Rail::~Rail() { staging_->deregister(); }

std::size_t Rail::max_staged() const noexcept {
  // About where the copy costs as much as the check of a buffer that is not copied.
  constexpr std::size_t worth_copying = wire::header_size + 32768;
  const bool takes_tails = can(HEDDLE_CAP_TAIL) && can(HEDDLE_CAP_ABORT) && !can(HEDDLE_CAP_REGISTER_LOCAL);
  return std::min<std::size_t>(capabilities_.max_message, takes_tails ? worth_copying : SIZE_MAX);
}

void Rail::check_capabilities() {
  const auto require = [&](bool holds, std::string_view fault) {
    if (!holds) raise(Code::provider_error, "the provider {} breaks the plugin ABI: {}", name_, fault);
  };
  const heddle_capabilities& given = capabilities_;
  require(given.device && given.path, "it names no device or path");
  require(given.max_message >= HEDDLE_MIN_MESSAGE, "max_message is too small");
  require(given.receive_slots >= HEDDLE_MIN_SLOTS, "receive_slots is too small");
  require(given.max_inject == 0 || calls_.inject, "max_inject is set without inject");
  require(given.max_inject_write == 0 || (calls_.inject_write && can(HEDDLE_CAP_SEND_AFTER_WRITE)),
          "max_inject_write is set without inject_write or send-after-write order");
  require(!can(HEDDLE_CAP_ONE_SIDED) || (calls_.write && calls_.read && given.max_transfer > 0),
          "it claims one-sided access without write, read or max_transfer");
  require(!calls_.write_now || can(HEDDLE_CAP_SEND_AFTER_WRITE), "it has write_now without send-after-write order");
  require(!can(HEDDLE_CAP_ATOMICS) || calls_.atomic, "it claims atomics without the call");
  require(!can(HEDDLE_CAP_ONE_SIDED | HEDDLE_CAP_REGISTER_LOCAL) || (calls_.register_memory && calls_.deregister),
          "it needs registration but lacks the calls");
}

std::shared_ptr<const std::vector<Detail>> Rail::describe(heddle_connection* connection) {
  std::vector<Detail> details = describe_connection(calls_, connection);
  if (!last_details_ || *last_details_ != details) {
    last_details_ = std::make_shared<const std::vector<Detail>>(std::move(details));
  }
  return last_details_;
}

}  // namespace heddle::detail
