#include "client.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace blockstore {

using heddle::Code;

Client::Client(const heddle::Context& context, const std::string& address, std::size_t buffer_size)
    // A server on this host maps such memory, and then needs no help from us to reach it.
    : memory_(context.allocate(buffer_size, {.kind = heddle::MemoryKind::shared})), worker_(context) {
  worker_.set_default_handler([this](const heddle::Message& message) { hear(message); });
  server_ = worker_.connect(address, {.greeting = std::string(greeting)}).get();
  server_.closed().then([this](const heddle::Status& ending) {
    if (failure_.ok()) failure_ = ending.ok() ? heddle::Status(Code::closed, "the server has stopped") : ending;
  });
  region_ = worker_.expose(buffer(), heddle::Access::read_write);
  key_ = region_.key_for(server_);
  while (!welcome_) wait();
  callbacks_.resize(std::clamp<std::uint64_t>(welcome_->slots, 1, max_slots));
  free_tickets_.resize(slots());
  std::iota(free_tickets_.begin(), free_tickets_.end(), 0);
}

void Client::read(std::uint64_t offset, heddle::MutableBytes part, Callback done) {
  post(Kind::read, offset, part, std::move(done));
}

void Client::write(std::uint64_t offset, heddle::Bytes part, Callback done) {
  post(Kind::write, offset, part, std::move(done));
}

void Client::sync() { post(Kind::sync, 0, buffer().first(0), {}); }

void Client::post(Kind kind, std::uint64_t offset, heddle::Bytes part, Callback done) {
  const heddle::Key key = key_.slice(part.data() - buffer().data(), part.size());
  drain(slots() - 1);
  const std::uint16_t ticket = free_tickets_.back();
  free_tickets_.pop_back();
  callbacks_[ticket] = std::move(done);
  // It can fail only with the connection, of which `closed` tells.
  say(server_, Request{offset, ticket, kind, key.serialize()}).detach();
}

void Client::hear(const heddle::Message& message) {
  if (const auto done = message.header_as<Done>(); done && message.handler() == Done::id) {
    if (done->ticket < slots() && callbacks_[done->ticket]) {
      free_tickets_.push_back(done->ticket);
      if (const Callback callback = *std::exchange(callbacks_[done->ticket], std::nullopt)) callback();
      return;
    }
  } else if (const auto failed = message.header_as<Failed>(); failed && message.handler() == Failed::id) {
    failure_ = {Code::refused, {failed->reason.data(), ::strnlen(failed->reason.data(), failed->reason.size())}};
    return;
  } else if (!welcome_ && message.handler() == Welcome::id) {
    welcome_ = message.header_as<Welcome>();
    if (welcome_) return;
  }
  failure_ = {Code::protocol_error, "the server sent what is no answer"};
}

void Client::drain(std::size_t most) {
  while (slots() - free_tickets_.size() > most) wait();
}

void Client::close() {
  drain();
  server_.close().get();
}

void Client::wait() {
  if (failure_.ok() && !worker_.wait_for(std::chrono::seconds(30)).ok()) {
    failure_ = {Code::timed_out, "the server has been silent for 30 s"};
  }
  if (!failure_.ok()) throw heddle::Error(failure_);
}

}  // namespace blockstore
