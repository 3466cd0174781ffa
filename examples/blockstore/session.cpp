#include "session.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <stdexcept>
#include <string>

namespace blockstore {
namespace {

/// Enough to keep a link busy. More would leave the processor's cache before it is copied to the file.
constexpr std::size_t most_staged_bytes = 1 << 20;

heddle::MutableBytes find_block(const Disk& disk, std::uint64_t offset, std::uint64_t length) {
  using std::to_string;
  const heddle::MutableBytes all = disk.bytes();
  if (length > max_length) {
    throw std::length_error("a request may have " + to_string(max_length) + " bytes, not " + to_string(length));
  }
  if (offset > all.size() || length > all.size() - offset) {
    throw std::out_of_range(to_string(length) + " bytes at " + to_string(offset) + " reach past the store's " +
                            to_string(all.size()));
  }
  return all.subspan(offset, length);
}

}  // namespace

Session::Session(const Store& store, heddle::Endpoint client)
    : store_(store), client_(std::move(client)), free_slots_(store.slots) {
  if (!store.in_place) buffers_ = store.context.allocate(std::size_t{store.slots} * max_length);
  std::iota(free_slots_.rbegin(), free_slots_.rend(), 0);
  say(client_, Welcome{store.disk.bytes().size(), store.slots}).detach();
}

void Session::take(heddle::Message message) {
  if (!waiting_.empty() || !has_room()) return waiting_.push_back(std::move(message));
  start(message);
}

void Session::start(const heddle::Message& message) {
  const std::optional<Request> request = message.header_as<Request>();
  if (message.handler() != Request::id || !request || request->kind > Kind::sync) {
    return drop_client({heddle::Code::protocol_error, "it sent what is no request"});
  }
  const Slot slot = free_slots_.back();
  free_slots_.pop_back();
  try {
    carry_out(*request, slot);
  } catch (const std::exception& error) {
    Failed answer{.ticket = request->ticket, .reason = {}};
    std::string_view(error.what()).copy(answer.reason.data(), answer.reason.size());
    finish_with(say(client_, answer), slot);
  }
}

void Session::carry_out(const Request& request, Slot slot) {
  if (request.kind == Kind::sync) {
    store_.disk.sync();
    return finish_with(say(client_, Done{request.ticket}), slot);
  }
  const heddle::Key key = heddle::Key::parse(request.key);
  const heddle::MutableBytes block = find_block(store_.disk, request.offset, key.size());
  request.kind == Kind::read ? read(block, key, request.ticket, slot) : write(block, key, request.ticket, slot);
}

/// The answer follows the data at once. The client sees it only when that has landed, and it fails if the put does.
void Session::read(heddle::Bytes block, const heddle::Key& key, std::uint16_t ticket, Slot slot) {
  client_.put(block, key).then([](const heddle::Status&) {});
  finish_with(say(client_, Done{ticket}, {.after_prior = true}), slot);
}

/// A get that fails may leave anything in its buffer. Through a slot's, a client that dies cannot spoil the file.
void Session::write(heddle::MutableBytes block, const heddle::Key& key, std::uint16_t ticket, Slot slot) {
  const auto buffer = store_.in_place ? block : buffers_.bytes().subspan(std::size_t{slot} * max_length, block.size());
  staged_bytes_ += store_.in_place ? 0 : block.size();
  client_.get(buffer, key).then([this, block, from = buffer.data(), ticket, slot](const heddle::Status& status) {
    staged_bytes_ -= store_.in_place ? 0 : block.size();
    if (!status.ok()) return finish(status, slot);
    if (!store_.in_place) std::memcpy(block.data(), from, block.size());
    finish_with(say(client_, Done{ticket}), slot);
  });
}

void Session::finish_with(heddle::Operation<> answer, Slot slot) {
  answer.then([this, slot](const heddle::Status& status) { finish(status, slot); });
}

void Session::finish(const heddle::Status& status, Slot slot) {
  free_slots_.push_back(slot);
  if (!status.ok()) return drop_client(status);
  while (!waiting_.empty() && has_room()) {
    const heddle::Message next = std::move(waiting_.front());
    waiting_.pop_front();
    start(next);
  }
}

bool Session::has_room() const { return !free_slots_.empty() && staged_bytes_ < most_staged_bytes; }

void Session::drop_client(const heddle::Status& why) {
  // An orderly close refuses new posts, and must be left to finish.
  if (why.code() == heddle::Code::closed) return;
  if (offence_.ok()) offence_ = why;
  client_.abort();
}

}  // namespace blockstore
