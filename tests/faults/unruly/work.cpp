#include "work.hpp"

namespace heddle::unruly {
namespace {

bool is_aligned(std::uintptr_t address) { return address % 8 == 0; }

}  // namespace

void check_work(Work& work, const Transport& transport) {
  using Call = Work::Call;
  const heddle_work& given = work.arguments;
  require(given.context, "it posted work without a context");
  if (work.call == Call::flush) return;
  require(given.data && given.length != 0, "it posted empty work");
  require(given.length + given.tail_length <=
              (work.call == Call::send ? transport.claimed.max_message : transport.claimed.max_transfer),
          "it posted more than max_message or max_transfer");
  require(given.tail_length == 0 || (work.call == Call::send && transport.claims(HEDDLE_CAP_TAIL) &&
                                     transport.claims(HEDDLE_CAP_ABORT) && !given.registration),
          "work has a tail that it may not have");
  const auto* const tail = static_cast<const std::byte*>(given.tail);
  work.tail.assign(tail, tail + given.tail_length);
  require(work.call != Call::atomic || (given.length == 8 && is_aligned(reinterpret_cast<std::uintptr_t>(given.data)) &&
                                        is_aligned(given.remote_address)),
          "an atomic is not on 8 aligned bytes");
  require((given.registration != nullptr) == transport.claims(HEDDLE_CAP_REGISTER_LOCAL),
          "work must have a registration with HEDDLE_CAP_REGISTER_LOCAL, and none without");
  if (!given.registration) return;

  work.registration = ledgers().registrations.find(given.registration);
  const Registration& registration = *work.registration;
  const std::size_t headroom = work.call == Call::send ? HEDDLE_SEND_HEADROOM : 0;
  require(registration.domain == transport.domain(), "work has another transport's registration");
  require(registration.covers(static_cast<std::byte*>(given.data) - headroom, headroom + given.length),
          "work lies outside its registration");
  require((registration.access & HEDDLE_ACCESS_REMOTE_ONLY) == 0, "work has a registration that is for peers only");
  require((work.call != Call::read && work.call != Call::atomic) || (registration.access & HEDDLE_ACCESS_LOCAL_WRITE),
          "work fills memory that was not registered for that");
}

}  // namespace heddle::unruly
