#include "c/calls.hpp"
#include "c/dialling.hpp"

struct heddle_client : heddle::rpc::Client {
  using Client::Client;
};

namespace heddle::c {
namespace {

static_assert(HEDDLE_MAX_LENT == rpc::max_lent);

rpc::ClientOptions client_options_of(const heddle_client_options* options) {
  const heddle_client_options given = read_options(options);
  rpc::ClientOptions how;
  if (given.name) how.name = given.name;
  if (given.max_calls != 0) how.max_calls = given.max_calls;
  if (given.max_reply != 0) how.max_reply = given.max_reply;
  return how;
}

[[gnu::noinline]] Operation<rpc::Reply> call_and_lend(rpc::Client& client, const rpc::Method& method, Bytes request,
                                                      const heddle_call_options& given, const rpc::CallOptions& how) {
  if (given.lent_count > rpc::max_lent) {
    detail::raise(Code::invalid_argument, "it lends {} buffers, and the limit is {}", given.lent_count, rpc::max_lent);
  }
  const auto lent = convert_list<rpc::Lent>(given.lent, given.lent_count, "options->lent", [](const heddle_lent& each) {
    if (each.rights == 0 || each.rights > HEDDLE_RIGHTS_READ_WRITE) {
      detail::raise(Code::invalid_argument, "a lent buffer's rights are {}, and not one of HEDDLE_RIGHTS_*",
                    each.rights);
    }
    return rpc::Lent{need_bytes(each.data, each.length, "a lent buffer's data"), static_cast<Access>(each.rights)};
  });
  return client.call(method, request, std::span(lent.data(), lent.size()), how);
}

}  // namespace
}  // namespace heddle::c

heddle_code heddle_client_create(heddle_worker* worker, const char* address, const heddle_client_options* options,
                                 const heddle_peer_options* dialling, heddle_client** client) {
  return capi::give(__func__, client, "client", [&] {
    return new heddle_client(capi::need(worker, "worker"), capi::need_text(address, "address"),
                             capi::client_options_of(options), capi::peer_options_of(dialling));
  });
}

heddle_code heddle_client_create_on(heddle_worker* worker, const heddle_endpoint* server,
                                    const heddle_client_options* options, heddle_client** client) {
  return capi::give(__func__, client, "client", [&] {
    const heddle::Endpoint& connection = capi::need(server, "server");
    return new heddle_client(capi::need(worker, "worker"), connection, capi::client_options_of(options));
  });
}

void heddle_client_destroy(heddle_client* client) { delete client; }

heddle_code heddle_client_connect(heddle_client* client, const heddle_options* options, heddle_op* op) {
  return capi::post_unless_orphan(__func__, op,
                                  [&] { return capi::need(client, "client").connect(capi::options_of(options)); });
}

heddle_code heddle_client_endpoint(const heddle_client* client, heddle_endpoint** endpoint) {
  return capi::give(__func__, endpoint, "endpoint",
                    [&] { return capi::reference_or_null(capi::need(client, "client").endpoint()); });
}

heddle_code heddle_client_call(heddle_client* client, const heddle_method* method, const void* request, size_t length,
                               void* reply, size_t capacity, const heddle_call_options* options, heddle_op* op) {
  bool allocates = false;
  const heddle_code code = capi::post_unless_orphan<heddle::rpc::Reply>(__func__, op, [&] {
    heddle::rpc::Client& self = capi::need(client, "client");
    const auto named = std::bit_cast<heddle::rpc::Method>(capi::need(method, "method"));
    const heddle::Bytes bytes = capi::need_bytes(request, length, "request");
    const heddle_call_options given = capi::read_options(options);
    heddle::rpc::CallOptions how{.timeout = capi::timeout_of(given.timeout_ns)};
    allocates = capi::known_flags(given.flags, HEDDLE_CALL_ALLOCATE_REPLY) != 0;
    if (!allocates) {
      how.reply_into = capi::need_bytes(reply, capacity, "reply");
    } else if (reply || capacity != 0) {
      throw heddle::Error(heddle::Code::invalid_argument, "HEDDLE_CALL_ALLOCATE_REPLY takes no buffer for the reply");
    }
    return given.lent_count == 0 ? self.call(named, bytes, how) : capi::call_and_lend(self, named, bytes, given, how);
  });
  if (allocates && code == HEDDLE_CODE_OK) *op = capi::pack({capi::unpack(*op).ticket, capi::Yield::own_reply});
  return code;
}

heddle_code heddle_client_metrics(const heddle_client* client, heddle_metrics** metrics) {
  return capi::give(__func__, metrics, "metrics",
                    [&] { return new heddle_metrics{capi::need(client, "client").metrics()}; });
}

heddle_code heddle_method_named(const char* name, heddle_method* method) {
  return capi::give(__func__, method, "method",
                    [&] { return std::bit_cast<heddle_method>(heddle::rpc::Method(capi::need_text(name, "name"))); });
}

bool heddle_may_have_run(heddle_code code) {
  return heddle::rpc::may_have_run(heddle::Status(static_cast<heddle::Code>(code)));
}

const void* heddle_reply_data(const heddle_reply* reply) {
  return capi::peek(__func__, reply, "reply", [](auto& self) { return self.bytes().data(); });
}

size_t heddle_reply_length(const heddle_reply* reply) {
  return capi::peek(__func__, reply, "reply", [](auto& self) { return self.bytes().size(); });
}

void heddle_reply_destroy(heddle_reply* reply) { delete reply; }
