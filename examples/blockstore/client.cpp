#include "client.hpp"

#include <algorithm>
#include <sstream>
#include <vector>

namespace blockstore {
namespace {

using heddle::Code;
using heddle::rpc::Reply;

template <class T>
T value_of(const Reply& reply) {
  if (const std::optional<T> value = reply.as<T>()) return *value;
  throw heddle::Error(Code::protocol_error, "the server's reply is not that of " + std::string(greeting));
}

}  // namespace

Client::Client(heddle::Worker& worker, const ClientOptions& options)
    : worker_(&worker), options_(options), calls_(worker, options.address, {}, {.greeting = std::string(greeting)}) {
  info_ = value_of<Info>(heddle::sync_wait(worker, repeat(method::info, begin())));
}

heddle::Task<> Client::read(std::uint64_t offset, heddle::MutableBytes buffer) {
  co_await repeat(method::read, begin(), offset, buffer);
}

heddle::Task<> Client::sync() { co_await repeat(method::sync, begin()); }

heddle::Task<std::string> Client::metrics() {
  const Reply page = co_await repeat(method::metrics, begin());
  co_return std::string(reinterpret_cast<const char*>(page.bytes().data()), page.size());
}

heddle::Task<> Client::write(std::uint64_t offset, heddle::Bytes data) {
  const bool is_inline = data.size() <= max_inline;
  const heddle::rpc::Lent lent = heddle::rpc::readable(data);
  for (Attempts attempts = begin();;) {
    if (const std::uint64_t doubts = doubts_; fenced_ < doubts) {
      epoch_ = value_of<std::uint64_t>(co_await repeat(method::fence, attempts));
      fenced_ = std::max(fenced_, doubts);
    }
    const Request request{info_.store, epoch_, offset, data.size()};
    std::vector<std::byte> message(sizeof request + (is_inline ? data.size() : 0));
    std::memcpy(message.data(), &request, sizeof request);
    if (is_inline) std::copy_n(data.data(), data.size(), message.data() + sizeof request);
    auto call = calls_.call(method::write, message, std::span(&lent, is_inline ? 0 : 1), attempts.options());
    {
      // A guard, since this task may be destroyed while it waits.
      const auto count = [&call](std::uint64_t* doubts) {
        *doubts += !call.status().ok() && heddle::rpc::may_have_run(call.status());
      };
      const std::unique_ptr<std::uint64_t, decltype(count)> guard(&doubts_, count);
      co_await call.outcome();
    }
    if (!call.status().ok()) {
      co_await pause_or_throw(call.status(), attempts);
      continue;
    }
    // If another fence has come between, it has not been made.
    epoch_ = value_of<std::uint64_t>(call.result());
    if (epoch_ == request.epoch) co_return;
  }
}

Client::Attempts Client::begin() const {
  return {Clock::now() + std::chrono::ceil<Clock::duration>(std::chrono::duration<double>(options_.timeout))};
}

/// For the methods that do no harm if they run twice, or late.
heddle::Task<Reply> Client::repeat(const heddle::rpc::Method& method, Attempts attempts, std::uint64_t offset,
                                   heddle::MutableBytes buffer) {
  const Request request{info_.store, epoch_, offset, buffer.size()};
  const heddle::rpc::Lent lent = heddle::rpc::writable(buffer);
  const std::span lending(&lent, buffer.size() <= max_inline ? 0 : 1);
  while (true) {
    heddle::rpc::CallOptions options = attempts.options();
    if (!buffer.empty()) options.reply_into = buffer;
    auto call = calls_.call(method, heddle::bytes_of(request), lending, options);
    const heddle::Status status = co_await call.outcome();
    if (status.ok()) co_return call.result();
    co_await pause_or_throw(status, attempts);
  }
}

heddle::Operation<> Client::pause_or_throw(const heddle::Status& failure, Attempts& attempts) {
  const Code code = failure.code();
  const bool is_busy = code == Code::overloaded || code == Code::unavailable;
  const bool is_lost =
      code == Code::peer_lost || code == Code::closed || code == Code::aborted || code == Code::provider_error;
  if (Clock::now() >= attempts.deadline || code == Code::timed_out) {
    std::ostringstream text;
    text << "gave up after " << options_.timeout << " s: " << failure.message();
    if (!attempts.loss.ok()) text << "; before that, " << attempts.loss.message();
    throw heddle::Error(Code::timed_out, text.str());
  }
  if (!is_busy && !(is_lost && options_.retry)) throw heddle::Error(failure);
  if (is_lost) attempts.loss = failure;
  return worker_->timer(std::chrono::milliseconds(code == Code::overloaded ? 1 : 20));
}

}  // namespace blockstore
