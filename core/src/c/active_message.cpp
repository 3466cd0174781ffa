#include "c/posting.hpp"

namespace heddle::c {
namespace {

static_assert(HEDDLE_MAX_HEADER == max_header && std::is_same_v<heddle_handler_id, HandlerId>);

detail::MessageHead* head_of(const heddle_message* message) noexcept {
  return reinterpret_cast<detail::MessageHead*>(const_cast<heddle_message*>(message));
}

Message take_back(const heddle_message* message) noexcept { return Message(head_of(message)); }

/// The message for the length of one call.
class Borrowed {
 public:
  explicit Borrowed(const heddle_message* message) : message_(take_back(message)) {
    if (!message) raise_null("message");
  }
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;
  ~Borrowed() { give_away(message_); }

  Message* operator->() noexcept { return &message_; }

 private:
  Message message_;
};

template <class Read>
auto peek_message(const char* call, const heddle_message* message, Read read) noexcept {
  return peek(call, message, "message", [&](auto&) { return read(Borrowed(message)); });
}

[[gnu::noinline]] heddle_code look_up_sender(const char* call, const heddle_message* message,
                                             heddle_endpoint** endpoint) noexcept {
  return give(call, endpoint, "endpoint", [&] {
    Borrowed self(message);
    return reference_to(self->sender(), self->sender_id());
  });
}

[[gnu::noinline]] heddle_code check_and_receive(heddle_message* message, void* buffer, std::size_t length,
                                                const heddle_options* options, heddle_op* op) noexcept {
  return post<Received>("heddle_message_recv", op, [&] {
    return Borrowed(message)->receive_into(need_bytes(buffer, length, "buffer"), options_of(options));
  });
}

Handler handler_of(heddle_handler_fn handler, void* user) {
  if (!handler) return {};
  return detail::PlainHandler{handler, user};
}

struct SendActiveCall {
  [[gnu::always_inline]] bool attempt(detail::Channel& channel) const noexcept {
    return header && (payload || length == 0) &&
           channel.sends.try_send_active(channel.link, id, bytes_at(header, header_length), bytes_at(payload, length));
  }

  [[nodiscard, gnu::noinline]] heddle_code post(const heddle_send_options* options) const noexcept {
    return c::post("heddle_send_active", op, [&] {
      return need(endpoint, "endpoint")
          .send_active(id, need_bytes(header, header_length, "header"), need_bytes(payload, length, "payload"),
                       options_of(options));
    });
  }

  heddle_endpoint* endpoint;
  heddle_handler_id id;
  const void* header;
  std::size_t header_length;
  const void* payload;
  std::size_t length;
  heddle_op* op;
};

}  // namespace
}  // namespace heddle::c

heddle_code heddle_send_active(heddle_endpoint* endpoint, heddle_handler_id id, const void* header,
                               size_t header_length, const void* payload, size_t length,
                               const heddle_send_options* options, heddle_op* op) {
  return capi::try_inline(capi::SendActiveCall{endpoint, id, header, header_length, payload, length, op}, options);
}

heddle_code heddle_send_activev(heddle_endpoint* endpoint, heddle_handler_id id, const void* header,
                                size_t header_length, const iovec* list, size_t count,
                                const heddle_send_options* options, heddle_op* op) {
  return capi::post(__func__, op, [&] {
    const capi::Buffers<heddle::Gather> buffers(list, count);
    return capi::need(endpoint, "endpoint")
        .send_active(id, capi::need_bytes(header, header_length, "header"), buffers, capi::options_of(options));
  });
}

heddle_code heddle_worker_set_handler(heddle_worker* worker, heddle_handler_id id, heddle_handler_fn handler,
                                      void* user) {
  return capi::guarded(__func__,
                       [&] { capi::need(worker, "worker").set_handler(id, capi::handler_of(handler, user)); });
}

heddle_code heddle_worker_set_default_handler(heddle_worker* worker, heddle_handler_fn handler, void* user) {
  return capi::guarded(__func__,
                       [&] { capi::need(worker, "worker").set_default_handler(capi::handler_of(handler, user)); });
}

void heddle_message_release(heddle_message* message) { capi::take_back(message); }

heddle_handler_id heddle_message_handler(const heddle_message* message) {
  return capi::peek_message(__func__, message, [](auto self) { return self->handler(); });
}

heddle_tag heddle_message_tag(const heddle_message* message) {
  return capi::peek_message(__func__, message, [](auto self) { return self->tag(); });
}

const void* heddle_message_header(const heddle_message* message) {
  return capi::peek_message(__func__, message, [](auto self) { return self->header().data(); });
}

size_t heddle_message_header_length(const heddle_message* message) {
  return capi::peek_message(__func__, message, [](auto self) { return self->header().size(); });
}

const void* heddle_message_payload(const heddle_message* message) {
  return capi::peek_message(__func__, message,
                            [](auto self) { return self->payload().value_or(heddle::Bytes()).data(); });
}

size_t heddle_message_length(const heddle_message* message) {
  return capi::peek_message(__func__, message, [](auto self) { return self->size(); });
}

heddle_endpoint_id heddle_message_sender_id(const heddle_message* message) {
  return capi::peek_message(__func__, message, [](auto self) { return self->sender_id(); });
}

heddle_code heddle_message_sender(const heddle_message* message, heddle_endpoint** endpoint) {
  const heddle::detail::EndpointHead* sender = message ? capi::head_of(message)->endpoint : nullptr;
  if (!sender || !sender->user || !endpoint) [[unlikely]]
    return capi::look_up_sender(__func__, message, endpoint);
  ++(*endpoint = static_cast<heddle_endpoint*>(sender->user))->references;
  return HEDDLE_CODE_OK;
}

heddle_code heddle_message_recv(heddle_message* message, void* buffer, size_t length, const heddle_options* options,
                                heddle_op* op) {
  auto* const self = static_cast<heddle::detail::ActiveMessage*>(capi::head_of(message));
  if (!self || !buffer || options || !op || !self->handlers->can_copy(*self, length)) [[unlikely]]
    return capi::check_and_receive(message, buffer, length, options, op);
  *op = capi::pack({self->handlers->begin_copy(*self), capi::Yield::received});
  heddle::copy_bytes(static_cast<std::byte*>(buffer), self->payload, self->size);
  return HEDDLE_CODE_OK;
}

heddle_code heddle_message_recvv(heddle_message* message, const iovec* list, size_t count,
                                 const heddle_options* options, heddle_op* op) {
  return capi::post<heddle::Received>(__func__, op, [&] {
    const capi::Buffers<heddle::Scatter> buffers(list, count);
    return capi::Borrowed(message)->receive_into(buffers, capi::options_of(options));
  });
}

heddle_code heddle_message_refuse(heddle_message* message) {
  return capi::guarded(__func__, [&] { capi::Borrowed(message)->refuse(); });
}
