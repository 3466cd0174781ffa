#pragma once

#include <boost/intrusive/list.hpp>

#include "rpc/client_call.hpp"
#include "rpc/connector.hpp"
#include "rpc/figures.hpp"
#include "rpc/method_table.hpp"
#include "rpc/waiters.hpp"

namespace heddle::rpc::detail {

/// What a `Client` is: its calls and its connection. The callbacks of its calls keep it alive.
class Caller : public std::enable_shared_from_this<Caller> {
 public:
  /// `where` is what else a `Connector` is made from. Throws `Error`.
  template <class... Where>
  Caller(Worker& worker, const ClientOptions& options, Where&&... where)
      : max_calls(checked_max_calls(options)),
        max_reply(options.max_reply),
        router(Router::of(worker)),
        figures(std::make_shared<Figures>(Figures::Side::client, options.name)),
        connector(*this, *router, std::forward<Where>(where)...),
        worker_(worker) {}

  Operation<Reply> call(const Method& method, Bytes request, std::span<const Lent> lent,
                        const CallOptions& options) noexcept;
  HEDDLE_INLINE Operation<Reply> call(const Method& method, Bytes request, const CallOptions& options) noexcept {
    // Once the worker is gone, nothing can be sent.
    if (!is_host_only(spare_) || !spare_->try_send(connector.open(), method, request, options.timeout)) [[unlikely]]
      return call(method, request, {}, options);
    return take_spare().begin_sent(worker_, method, options);
  }
  Operation<> connect(const Options& options) noexcept;
  /// The `Client` is being destroyed.
  void stop() noexcept;

  // For the router.

  HEDDLE_INLINE void on_answer(Message& message) noexcept {
    const auto* const header = header_of<wire::Answer>(message);
    ClientCall* const record = header && message.size() == 0 ? record_for(header->id) : nullptr;
    if (!is_host_only(record) || !record->take_short_reply(*header, Body(message, sizeof *header).short_body()))
        [[unlikely]]
      return on_unusual_answer(message);
    retire(*record);
  }
  void on_notice(const wire::Notice& notice) noexcept { connector.on_notice(notice); }

  // For its connector.

  [[nodiscard]] bool wants_connection() const noexcept { return !waiting_.empty() || connects_.any_is_pending(); }
  void on_open() noexcept;
  /// The calls that were sent will get no answer.
  void on_lost(const Status& cause) noexcept;
  /// Waiting for a connection would be in vain.
  void on_unreachable(const Status& cause) noexcept;

  // For its calls.

  void enqueue(ClientCall& call) noexcept;
  void dequeue(ClientCall& call) noexcept { waiting_.erase(waiting_.iterator_to(call)); }
  void retire(ClientCall& record) noexcept {
    record.make_idle();
    figures->calls.subtract();
    record.next_spare = std::exchange(spare_, &record);
  }
  /// A method gets figures of its own once the service has run it.
  MethodFigures& figures_for(const Method& method, bool has_run) noexcept {
    MethodFigures* const known = methods_.find(method.id());
    return known ? *known : has_run ? add_figures(method) : figures->unknown;
  }
  /// Adds the method and the address to a failure's message.
  [[nodiscard]] Status explain(const Method& method, const Status& cause) const noexcept;

  const std::size_t max_calls;
  const std::size_t max_reply;
  const std::shared_ptr<Router> router;
  const std::shared_ptr<Figures> figures;
  Connector connector;

 private:
  static std::size_t checked_max_calls(const ClientOptions& options);
  ClientCall& take_spare() noexcept {
    figures->calls.add();
    return *std::exchange(spare_, spare_->next_spare);
  }
  [[nodiscard]] ClientCall* record_for(std::uint64_t id) const noexcept {
    const std::size_t place = id % ClientCall::most_places;
    if (place >= records_.size()) return nullptr;
    if (!records_[place]) __builtin_unreachable();
    return records_[place].get();
  }
  void on_unusual_answer(Message& message) noexcept;
  bool add_record() noexcept;
  Operation<Reply> refuse(const Method& method) noexcept;
  MethodFigures& add_figures(const Method& method) noexcept;
  [[nodiscard]] Status explain_connect(const Status& cause) const noexcept;

  Worker& worker_;
  ClientCall* spare_ = nullptr;
  const std::uint64_t first_id_ = router->take_first_id();
  std::vector<std::unique_ptr<ClientCall>> records_;
  boost::intrusive::list<ClientCall, boost::intrusive::constant_time_size<false>> waiting_;
  MethodTable<MethodFigures> methods_;
  Waiters connects_;
};

}  // namespace heddle::rpc::detail
