#include "counter.hpp"

#include "endpoint.hpp"

namespace heddle::fabric {
namespace {

using Count = std::uint64_t Counter::*;

template <Count Which>
std::uint64_t read_count(fid_cntr* handle) noexcept {
  auto& counter = *static_cast<Counter*>(handle);
  const Domain::Lock lock(counter.domain);
  for (Port* port : counter.ports) port->progress();
  return counter.*Which;
}

template <Count Which, bool Adds>
int change_count(fid_cntr* handle, std::uint64_t value) noexcept {
  auto& counter = *static_cast<Counter*>(handle);
  const Domain::Lock lock(counter.domain);
  counter.*Which = Adds ? counter.*Which + value : value;
  return 0;
}

int wait_for_count(fid_cntr* handle, std::uint64_t threshold, int timeout) noexcept {
  auto& counter = *static_cast<Counter*>(handle);
  const std::uint64_t failures = [&] {
    const Domain::Lock lock(counter.domain);
    return counter.failures;
  }();
  int result = -FI_ETIMEDOUT;
  const auto is_over = [&] {
    if (counter.failures != failures) result = -FI_EAVAIL;
    if (counter.successes >= threshold) result = 0;
    return result != -FI_ETIMEDOUT;
  };
  return guarded([&] { return counter.domain.wait(is_over, timeout) ? result : -FI_ETIMEDOUT; });
}

fi_ops_cntr counter_calls{.size = sizeof counter_calls,
                          .read = read_count<&Counter::successes>,
                          .readerr = read_count<&Counter::failures>,
                          .add = change_count<&Counter::successes, true>,
                          .set = change_count<&Counter::successes, false>,
                          .wait = wait_for_count,
                          .adderr = change_count<&Counter::failures, true>,
                          .seterr = change_count<&Counter::failures, false>};

}  // namespace

int Counter::check(const fi_cntr_attr& attributes) noexcept {
  const bool is_known = attributes.events == FI_CNTR_EVENTS_COMP && is_known_wait(attributes.wait_obj);
  return is_known && attributes.flags == 0 ? 0 : -FI_ENOSYS;
}

Counter::Counter(Domain& its_domain, const fi_cntr_attr& /*attributes*/, void* user) noexcept
    : fid_cntr{{FI_CLASS_CNTR, user, closing_calls<Counter, fid_cntr>()}, &counter_calls}, Member(its_domain) {}

}  // namespace heddle::fabric
