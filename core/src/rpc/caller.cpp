#include "rpc/caller.hpp"

namespace heddle::rpc::detail {

std::size_t Caller::checked_max_calls(const ClientOptions& options) {
  if (options.max_calls != 0 && options.max_calls <= ClientCall::most_places) return options.max_calls;
  throw Error(failure(Code::invalid_argument, "a client's max_calls is {}, and must be from 1 to {}", options.max_calls,
                      ClientCall::most_places));
}

Operation<Reply> Caller::call(const Method& method, Bytes request, std::span<const Lent> lent,
                              const CallOptions& options) noexcept {
  Worker* const worker = router->worker();
  if (!worker || (!spare_ && !add_record())) return refuse(method);
  return take_spare().begin(*worker, method, request, lent, options);
}

void Caller::on_unusual_answer(Message& message) noexcept {
  const auto* const header = header_of<wire::Answer>(message);
  if (!header) return message.sender().abort();
  if (ClientCall* const record = record_for(header->id)) record->on_answer(*header, Body(message, sizeof *header));
}

bool Caller::add_record() noexcept try {
  if (records_.size() == max_calls) return false;
  spare_ = records_.emplace_back(std::make_unique<ClientCall>(*this, first_id_ + records_.size())).get();
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

Operation<Reply> Caller::refuse(const Method& method) noexcept {
  figures_for(method, false).note_refusal(Outcome::overloaded);
  const Status why = records_.size() == max_calls
                         ? failure(Code::overloaded, "the client has {} calls open, which is its max_calls", max_calls)
                         : Status(Code::overloaded, "the client's memory has run out");
  return ended<Reply>(router->worker(), explain(method, why));
}

MethodFigures& Caller::add_figures(const Method& method) noexcept try {
  // A server could claim to have run any.
  constexpr std::size_t most_methods = 1024;
  if (methods_.size() == most_methods) return figures->unknown;
  MethodFigures& added = figures->add_method(method.label());
  methods_.insert(method.id(), added);
  return added;
} catch (const std::bad_alloc&) {
  return figures->unknown;
}

Status Caller::explain(const Method& method, const Status& cause) const noexcept {
  return failure(cause.code(), "call '{}' to {}: {}", method.label(), connector.address(), cause.message());
}

Status Caller::explain_connect(const Status& cause) const noexcept {
  return failure(cause.code(), "no service at {}: {}", connector.address(), cause.message());
}

Operation<> Caller::connect(const Options& options) noexcept {
  if (connector.open()) return ended(router->worker(), {});
  Operation<> connected =
      connects_.add(router->worker(), options, [this] { return explain_connect(connector.why_not_open()); });
  connector.connect();
  return connected;
}

void Caller::enqueue(ClientCall& call) noexcept {
  waiting_.push_back(call);
  connector.connect();
}

void Caller::on_open() noexcept {
  figures->connections.add();
  figures->open_connections.set(1);
  connects_.end_all({});
  while (!waiting_.empty() && connector.open()) waiting_.front().send_late();
}

void Caller::on_lost(const Status& cause) noexcept {
  figures->open_connections.set(0);
  for (const auto& record : records_) record->on_lost(cause);
}

void Caller::on_unreachable(const Status& cause) noexcept {
  connects_.end_all(explain_connect(cause));
  while (!waiting_.empty()) waiting_.front().end_unsent(cause);
}

void Caller::stop() noexcept {
  const Status why(Code::cancelled, "the client was destroyed");
  connects_.end_all(why);
  // In two rounds, so that a silent server is waited for only once.
  for (const auto& record : records_) record->begin_abandon(why);
  for (const auto& record : records_) record->reclaim();
  connector.stop();
  figures->open_connections.set(0);
}

}  // namespace heddle::rpc::detail
