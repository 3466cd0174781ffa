#include <list>

#include "c/calls.hpp"
#include "c/dialling.hpp"

struct heddle_service : heddle::rpc::Service {
  using Service::Service;
  std::list<std::string> addresses;
};

namespace heddle::c {
namespace {

static_assert(HEDDLE_FIRST_RESERVED_HANDLER == rpc::first_reserved_handler &&
              HEDDLE_LAST_RESERVED_HANDLER == rpc::last_reserved_handler);

// A `heddle_call` is the service's record itself, whose count of handles is also its count of references. The pointer
// to it is a call's only member, and so has its address.
static_assert(std::is_standard_layout_v<rpc::Call> && sizeof(rpc::Call) == sizeof(rpc::detail::CallHead*));

heddle_call* as_reference(rpc::Call call) noexcept {
  return reinterpret_cast<heddle_call*>(std::exchange(reinterpret_cast<rpc::detail::CallHead*&>(call), nullptr));
}

rpc::detail::CallHead* head_of(const heddle_call* call) noexcept {
  return reinterpret_cast<rpc::detail::CallHead*>(const_cast<heddle_call*>(call));
}

rpc::Call need_call(const heddle_call* call) { return rpc::Call(&need(head_of(call), "call")); }

template <class Read>
auto peek_call(const char* name, const heddle_call* call, Read read) noexcept {
  return peek(name, head_of(call), "call", [&](auto& head) { return read(rpc::Call(&head)); });
}

rpc::ServiceOptions service_options_of(const heddle_service_options* options) {
  const heddle_service_options given = read_options(options);
  rpc::ServiceOptions how;
  if (given.name) how.name = given.name;
  if (given.max_calls != 0) how.max_calls = given.max_calls;
  if (given.max_bytes != 0) how.max_bytes = given.max_bytes;
  return how;
}

struct ReplyOwner {
  ReplyOwner(void (*function)(void*), void* argument) noexcept : done(function), user(argument) {}
  ReplyOwner(const ReplyOwner&) = delete;
  ReplyOwner& operator=(const ReplyOwner&) = delete;
  ~ReplyOwner() { done(user); }

  void (*done)(void* user);
  void* user;
};

}  // namespace
}  // namespace heddle::c

heddle_code heddle_service_create(heddle_worker* worker, const heddle_service_options* options,
                                  heddle_service** service) {
  return capi::give(__func__, service, "service", [&] {
    return new heddle_service(capi::need(worker, "worker"), capi::service_options_of(options));
  });
}

void heddle_service_destroy(heddle_service* service) { delete service; }

heddle_code heddle_service_handle(heddle_service* service, const char* method, heddle_call_fn handler, void* user) {
  return capi::guarded(__func__, [&] {
    capi::need(handler, "handler");
    capi::need(service, "service").handle(capi::need_text(method, "method"), [handler, user](heddle::rpc::Call call) {
      handler(user, capi::as_reference(std::move(call)));
    });
  });
}

heddle_code heddle_service_listen(heddle_service* service, const char* address, const heddle_listen_options* options,
                                  const char** bound) {
  const char* unwanted = nullptr;
  return capi::give(__func__, bound ? bound : &unwanted, "bound", [&] {
    // Nothing may fail once it listens.
    std::list<std::string> added(1);
    added.front() =
        capi::need(service, "service").listen(capi::need_text(address, "address"), capi::listen_options_of(options));
    service->addresses.splice(service->addresses.end(), added);
    return service->addresses.back().c_str();
  });
}

heddle_code heddle_service_serve_assigned(heddle_service* service) {
  return capi::guarded(__func__, [&] { capi::need(service, "service").serve_assigned(); });
}

heddle_code heddle_service_serve(heddle_service* service, const heddle_endpoint* client) {
  return capi::guarded(__func__, [&] {
    const heddle::Endpoint& connection = capi::need(client, "client");
    capi::need(service, "service").serve(connection);
  });
}

heddle_code heddle_service_drain(heddle_service* service, const heddle_options* options, heddle_op* op) {
  return capi::post_unless_orphan(__func__, op,
                                  [&] { return capi::need(service, "service").drain(capi::options_of(options)); });
}

heddle_code heddle_service_metrics(const heddle_service* service, heddle_metrics** metrics) {
  return capi::give(__func__, metrics, "metrics",
                    [&] { return new heddle_metrics{capi::need(service, "service").metrics()}; });
}

heddle_call* heddle_call_retain(heddle_call* call) { return capi::peek_call(__func__, call, capi::as_reference); }

void heddle_call_release(heddle_call* call) {
  if (call && --capi::head_of(call)->handles == 0) heddle::rpc::detail::drop_last_handle(capi::head_of(call));
}

const void* heddle_call_request(const heddle_call* call) {
  return capi::peek_call(__func__, call, [](const auto& self) { return self.request().data(); });
}

size_t heddle_call_request_length(const heddle_call* call) {
  return capi::peek_call(__func__, call, [](const auto& self) { return self.request().size(); });
}

heddle_code heddle_call_client(const heddle_call* call, heddle_endpoint** endpoint) {
  return capi::give(__func__, endpoint, "endpoint",
                    [&] { return capi::reference_or_null(capi::need_call(call).client()); });
}

heddle_code heddle_call_reply(heddle_call* call, const void* data, size_t length) {
  return capi::guarded(__func__, [&] { capi::need_call(call).reply(capi::need_bytes(data, length, "data")); });
}

heddle_code heddle_call_reply_in_place(heddle_call* call, const void* data, size_t length, void (*done)(void* user),
                                       void* user) {
  return capi::guarded(__func__, [&] {
    const heddle::rpc::Call self = capi::need_call(call);
    const heddle::Bytes bytes = capi::need_bytes(data, length, "data");
    self.reply(bytes, std::make_shared<capi::ReplyOwner>(&capi::need(done, "done"), user));
  });
}

heddle_code heddle_call_fail(heddle_call* call, const char* why) {
  return capi::guarded(__func__, [&] { capi::need_call(call).fail(capi::need_text(why, "why")); });
}

size_t heddle_call_lent_count(const heddle_call* call) {
  return capi::peek_call(__func__, call, [](const auto& self) { return self.lent_count(); });
}

size_t heddle_call_lent_length(const heddle_call* call, size_t index) {
  return capi::peek_call(__func__, call, [&](const auto& self) { return self.lent_size(index); });
}

heddle_code heddle_call_read(heddle_call* call, size_t index, void* buffer, size_t length, uint64_t offset,
                             heddle_op* op) {
  return capi::post_unless_orphan(__func__, op, [&] {
    return capi::need_call(call).read(index, capi::need_bytes(buffer, length, "buffer"), offset);
  });
}

heddle_code heddle_call_write(heddle_call* call, size_t index, const void* data, size_t length, uint64_t offset,
                              heddle_op* op) {
  return capi::post_unless_orphan(
      __func__, op, [&] { return capi::need_call(call).write(index, capi::need_bytes(data, length, "data"), offset); });
}

uint64_t heddle_call_deadline_ns(const heddle_call* call) {
  return capi::peek_call(__func__, call, [](const auto& self) -> std::uint64_t {
    const std::chrono::nanoseconds deadline = self.deadline().time_since_epoch();
    return deadline == heddle::no_timeout ? 0 : deadline.count();
  });
}

uint64_t heddle_call_time_left_ns(const heddle_call* call) {
  return capi::peek_call(__func__, call, [](const auto& self) -> std::uint64_t {
    const std::chrono::nanoseconds left = self.time_left();
    return left == heddle::no_timeout ? 0 : std::max<std::uint64_t>(left.count(), 1);
  });
}

heddle_code heddle_call_status(const heddle_call* call) {
  return call ? capi::code_of_wait(heddle::rpc::Call(capi::head_of(call)).status())
              : capi::fail_for_null(__func__, "call");
}

heddle_code heddle_call_cancelled(heddle_call* call, heddle_op* op) {
  return capi::post_unless_orphan(__func__, op, [&] {
    capi::need(op, "op");
    return capi::need_call(call).cancelled();
  });
}
