#include "session.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <stdexcept>
#include <string>

namespace blockstore {
namespace {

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
  if (free_slots_.empty()) return waiting_.push_back(std::move(message));
  start(message);
}

void Session::start(const heddle::Message& message) {
  const std::optional<Request> request = message.header_as<Request>();
  if (message.handler() != Request::id || !request || request->kind > Kind::sync) {
    is_well({heddle::Code::protocol_error, "it sent what is no request"});
    return;
  }
  const std::uint32_t slot = free_slots_.back();
  free_slots_.pop_back();
  try {
    carry_out(*request, slot);
  } catch (const std::exception& error) {
    Failed answer{.ticket = request->ticket, .reason = {}};
    std::string_view(error.what()).copy(answer.reason.data(), answer.reason.size());
    finish_with(say(client_, answer), slot);
  }
}

void Session::carry_out(const Request& request, std::uint32_t slot) {
  if (request.kind == Kind::sync) {
    store_.disk.sync();
    return finish_with(say(client_, Done{request.ticket}), slot);
  }
  const heddle::Key key = heddle::Key::parse(request.key);
  const heddle::MutableBytes block = find_block(store_.disk, request.offset, key.size());
  request.kind == Kind::read ? read(block, key, request.ticket, slot) : write(block, key, request.ticket, slot);
}

/// The answer follows the data at once, and the client sees it only when that has landed.
void Session::read(heddle::Bytes block, const heddle::Key& key, std::uint16_t ticket, std::uint32_t slot) {
  client_.put(block, key).then([self = shared_from_this()](const heddle::Status& status) { self->is_well(status); });
  finish_with(say(client_, Done{ticket}, {.after_prior = true}), slot);
}

/// A get that fails may leave anything in its buffer. Through a slot's, a client that dies cannot spoil the file.
void Session::write(heddle::MutableBytes block, const heddle::Key& key, std::uint16_t ticket, std::uint32_t slot) {
  const auto buffer = store_.in_place ? block : buffers_.bytes().subspan(std::size_t{slot} * max_length, block.size());
  client_.get(buffer, key)
      .then([self = shared_from_this(), block, from = buffer.data(), ticket, slot](const heddle::Status& status) {
        if (!self->is_well(status)) return;
        if (from != block.data()) std::memcpy(block.data(), from, block.size());
        self->finish_with(say(self->client_, Done{ticket}), slot);
      });
}

void Session::finish_with(heddle::Operation<> answer, std::uint32_t slot) {
  answer.then([self = shared_from_this(), slot](const heddle::Status& status) {
    if (!self->is_well(status)) return;
    self->free_slots_.push_back(slot);
    if (self->waiting_.empty()) return;
    const heddle::Message next = std::move(self->waiting_.front());
    self->waiting_.pop_front();
    self->start(next);
  });
}

bool Session::is_well(const heddle::Status& status) {
  if (status.ok()) return true;
  // An orderly close refuses new posts, and must be left to finish.
  if (status.code() == heddle::Code::closed) return false;
  if (offence_.ok()) offence_ = status;
  client_.abort();
  return false;
}

}  // namespace blockstore
