#include "link/lane.hpp"

#include <algorithm>
#include <array>

#include "base/failure.hpp"

namespace heddle::detail {

void Lane::create(void* owner, const Address& local, bool is_dialler, heddle_address& address) {
  const heddle_connection_params params{sizeof params, owner, is_dialler ? 1U : 0U, local.get()};
  heddle_error error{};
  if (calls().create_connection(rail_->handle(), &params, &connection_, &address, &error) != HEDDLE_OK) {
    throw Error(provider_failure(error, "cannot create a connection"));
  }
}

void Lane::connect(const heddle_address& peer) {
  heddle_error error{};
  if (calls().connect(connection_, &peer, &error) != HEDDLE_OK) {
    throw Error(provider_failure(error, "cannot connect"));
  }
}

heddle_connection* Lane::divert(heddle_connection* bond, const heddle_provider& table) noexcept {
  inject_ = table.inject;
  inject_pair_ = table.inject_pair;
  inject_write_ = table.inject_write;
  write_now_ = table.write_now;
  calls_ = &table;
  return std::exchange(connection_, bond);
}

void Lane::disconnect() noexcept {
  calls().disconnect(connection_);
  owes_doorbell_ = false;
  for (Staged& buffer : staged_) {
    if (buffer.tail_length != 0) continue;
    if (Request* request = std::exchange(buffer.request, nullptr)) --request->in_flight;
  }
}

bool Lane::join_and_inject(heddle_header header, const Body& body) const noexcept {
  std::array<std::byte, longest_joined> joined;
  body.copy_to(joined.data());
  return inject(header, {joined.data(), body.size()});
}

std::size_t Lane::inject_writes(std::span<const heddle_short_write> writes, std::size_t longest) noexcept {
  if (const auto call = calls().inject_writes) return call(connection_, writes.data(), writes.size(), longest);
  const auto refused = std::ranges::find_if(writes, [&](const heddle_short_write& each) {
    const Bytes data(static_cast<const std::byte*>(each.data), each.length);
    return data.empty() || data.size() > longest ||
           !inject_write(data, each.remote_address, each.remote_key, defer_doorbell());
  });
  ring_doorbell();
  return refused - writes.begin();
}

bool Lane::flush(Request& request) const noexcept {
  if (calls().flush(connection_, &request.direct) != HEDDLE_OK) return false;
  ++request.in_flight;
  return true;
}

Posting Lane::post_with_tail(Staged& buffer, const heddle_work& work, Request& request) noexcept {
  buffer.tail_length = work.tail_length;
  const Posting result = post_staged(calls().send, buffer, work, &request);
  if (result == Posting::posted) bulk_room_ -= work.tail_length;
  return result;
}

bool Lane::forget_copies(Request& request) noexcept {
  const std::uint32_t before = request.in_flight;
  for (Staged& buffer : staged_) {
    if (buffer.request != &request || buffer.tail_length != 0 || !buffer.destination.empty()) continue;
    buffer.request = nullptr;
    --request.in_flight;
  }
  return request.in_flight != before;
}

}  // namespace heddle::detail
