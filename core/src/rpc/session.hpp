#pragma once

#include <boost/smart_ptr/intrusive_ptr.hpp>

#include "rpc/server.hpp"

namespace heddle::rpc::detail {

/// One client's connection to a service: it admits or refuses the requests, and says goodbye after the last answer. It
/// is kept alive by its calls, and by the callback that watches the connection.
class Session {
 public:
  Session(std::shared_ptr<Server> server, Endpoint client) noexcept
      : server_(std::move(server)), figures_(*server_->figures), client_(std::move(client)), id_(client_.id()) {}
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  friend void intrusive_ptr_add_ref(Session* session) noexcept { ++session->references_; }
  friend void intrusive_ptr_release(Session* session) noexcept {
    if (--session->references_ == 0) [[unlikely]]
      session->destroy();
  }

  /// Welcomes the client. Throws if memory has run out.
  void start();
  /// Ends the session once it holds no call.
  void drain() noexcept;
  /// Gives up the calls that it holds, and then drains.
  void stop() noexcept;

  template <class Header>
  HEDDLE_INLINE void on_request(Message& message) noexcept {
    const Header* const header = header_of<Header>(message);
    ServedCall* const record = server_->record_at_hand();
    if (record && header && header->lent_count == 0 && message.size() == 0) [[likely]] {
      if (const MethodEntry* method = server_->methods.find(header->method)) [[likely]]
        return record->run_short(*this, *method, *header, Body(message, sizeof *header).short_body());
    }
    on_unusual_request<Header>(message);
  }
  void on_notice(const wire::Notice& notice) noexcept;

  [[nodiscard]] EndpointId id() const noexcept { return id_; }
  [[nodiscard]] Server& server() const noexcept { return *server_; }
  /// Empty once the session has ended.
  [[nodiscard]] Endpoint& client() noexcept { return client_; }

  // For its calls.

  /// Counts against the limits, and takes that back.
  void charge(std::size_t calls, std::size_t bytes) noexcept;
  void release(std::size_t bytes) noexcept;
  /// A call that has run may take more than a new one could: up to three times what stays free.
  [[nodiscard]] bool has_room_for_reply(std::size_t size) const noexcept;

  /// For a call that has not finished by the time its request has been handled, until it has.
  void hold(ServedCall& call) noexcept { held_.insert(call); }
  void let_go(ServedCall& call) noexcept;

  /// Answers a call that has no record, or whose own answer could not be sent.
  void send_failure(std::uint64_t id, const Status& why) noexcept;

 private:
  /// Out of line, or GCC takes the second of two releases for a use after free.
  [[gnu::noinline]] void destroy() noexcept { delete this; }
  template <class Header>
  [[gnu::noinline]] void on_unusual_request(Message& message) noexcept {
    const Header* const header = header_of<Header>(message);
    if (!header) return client_.abort();
    admit({header->id, header->method, header->timeout, header->lent_count}, Body(message, sizeof *header));
  }
  void admit(const wire::Request& header, const Body& body) noexcept;
  [[nodiscard]] const Status* find_refusal(const MethodEntry* method, std::size_t size) const noexcept;
  void on_failure_sent(std::uint64_t id, const Status& why, const Status& sent) noexcept;
  void give_up_all(const Status& why) noexcept;
  void say_goodbye() noexcept;
  void end(const Status& why) noexcept;

  std::shared_ptr<Server> server_;
  Figures& figures_;
  Endpoint client_;
  EndpointId id_;
  unsigned references_ = 0;
  std::size_t calls_ = 0;
  std::size_t bytes_ = 0;
  boost::intrusive::multiset<ServedCall, boost::intrusive::key_of_value<ServedCall::IdOf>> held_;
  std::size_t unsent_failures_ = 0;
  bool has_heard_hello_ = false;
  bool is_draining_ = false;
  bool has_said_goodbye_ = false;
  Step watch_;
};

}  // namespace heddle::rpc::detail
