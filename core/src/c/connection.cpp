#include "c/dialling.hpp"
#include "c/posting.hpp"
#include "config/secret.hpp"

namespace heddle::c {
namespace {

static_assert(Growable<heddle_dialler> && Growable<heddle_rail_info>);

template <class Function>
auto ask_about_dialler(Function function, void* user, std::string_view address, std::string_view greeting, auto use) {
  const std::string own_address(address);
  const std::string own_greeting(greeting);
  const heddle_dialler dialler{sizeof dialler, own_address.c_str(), own_greeting.c_str(), own_greeting.size()};
  // The answer may point into those strings.
  return use(function(user, &dialler));
}

ConnectOptions connect_options_of(const heddle_connect_options* options) {
  const heddle_connect_options given = read_options(options);
  ConnectOptions how;
  how.greeting = need_greeting(given.greeting, given.greeting_length);
  how.from = given.from ? given.from : "";
  how.timeout = timeout_of(given.timeout_ns);
  how.secret = need_secret(given.secret, given.secret_length);
  return how;
}

std::uint64_t endpoint_flags(const EndpointInfo& info) noexcept {
  return flag_if(info.emulated, HEDDLE_ENDPOINT_EMULATED) | flag_if(info.one_sided, HEDDLE_ENDPOINT_ONE_SIDED) |
         flag_if(info.abortable, HEDDLE_ENDPOINT_ABORTABLE) | flag_if(info.target_free, HEDDLE_ENDPOINT_TARGET_FREE) |
         flag_if(info.revocable, HEDDLE_ENDPOINT_REVOCABLE) | flag_if(info.can_sleep, HEDDLE_ENDPOINT_CAN_SLEEP) |
         flag_if(info.device_atomics, HEDDLE_ENDPOINT_DEVICE_ATOMICS) |
         flag_if(info.authenticated, HEDDLE_ENDPOINT_AUTHENTICATED) |
         flag_if(info.encrypted, HEDDLE_ENDPOINT_ENCRYPTED);
}

const std::vector<heddle_detail>& lasting_views(heddle_endpoint& endpoint, const std::vector<Detail>& details) {
  const auto known = std::ranges::find(endpoint.details, details, &heddle_endpoint::Details::owned);
  if (known != endpoint.details.end()) return known->views;
  heddle_endpoint::Details added{.owned = details};
  added.views = views_of(added.owned);
  return endpoint.details.emplace_front(std::move(added)).views;
}

heddle_endpoint_info info_of(heddle_endpoint& endpoint) {
  const EndpointInfo& info = endpoint.info();
  const std::vector<heddle_detail>& details = lasting_views(endpoint, info.details);
  return {.provider = info.provider.c_str(),
          .path = info.path.c_str(),
          .device = info.device.c_str(),
          .peer_address = info.peer_address.c_str(),
          .peer_host = info.peer_host.c_str(),
          .greeting = info.greeting.c_str(),
          .greeting_length = info.greeting.size(),
          .flags = endpoint_flags(info),
          .inline_limit = info.inline_limit,
          .inline_put_limit = info.inline_put_limit,
          .rendezvous_threshold = info.rendezvous_threshold,
          .fragment_size = info.fragment_size,
          .copy_limit = info.copy_limit,
          .transfer_limit = info.transfer_limit,
          .details = details.data(),
          .detail_count = details.size()};
}

}  // namespace

ListenOptions listen_options_of(const heddle_listen_options* options) {
  const heddle_listen_options given = read_options(options);
  ListenOptions how;
  how.secret = need_secret(given.secret, given.secret_length);
  if (given.screen) {
    how.screen = [given](std::string_view address, std::string_view greeting) {
      return ask_about_dialler(given.screen, given.user, address, greeting, [](const char* reason) {
        return reason ? std::optional<std::string>(reason) : std::nullopt;
      });
    };
  }
  if (given.assign) {
    how.assign = [given](std::string_view address, std::string_view greeting) {
      return ask_about_dialler(given.assign, given.user, address, greeting,
                               [](const Mailbox* mailbox) { return mailbox ? *mailbox : Mailbox(); });
    };
  }
  return how;
}

std::string need_secret(const void* secret, std::size_t length) {
  if (length != 0) detail::check_secret_length(length, Code::invalid_argument, "options->secret");
  const auto bytes = need_array(static_cast<const char*>(secret), length, "options->secret");
  // Or a forgotten length would leave a listener or a dial without its secret.
  if (secret && length == 0) detail::raise(Code::invalid_argument, "options->secret is set, but secret_length is 0");
  return {bytes.begin(), bytes.end()};
}

std::string need_greeting(const void* greeting, std::size_t length) {
  if (length > HEDDLE_MAX_GREETING) {
    detail::raise(Code::invalid_argument, "the greeting has {} bytes, and the limit is {}", length,
                  HEDDLE_MAX_GREETING);
  }
  const auto text = need_array(static_cast<const char*>(greeting), length, "options->greeting");
  return {text.begin(), text.end()};
}

heddle_endpoint* reference_to(const Endpoint& endpoint, EndpointId id) {
  if (!endpoint) detail::raise(Code::closed, "endpoint {} has been released, or was never this worker's", id);
  auto* handle = static_cast<heddle_endpoint*>(endpoint.user());
  if (!handle) {
    handle = new heddle_endpoint();
    static_cast<Endpoint&>(*handle) = endpoint;
    handle->set_user(handle);
  }
  ++handle->references;
  return handle;
}

}  // namespace heddle::c

heddle_code heddle_listener_create(heddle_worker* worker, const char* address, const heddle_listen_options* options,
                                   heddle_listener** listener) {
  return capi::give(__func__, listener, "listener", [&] {
    heddle::Listener made =
        capi::need(worker, "worker").listen(capi::need_text(address, "address"), capi::listen_options_of(options));
    std::string bound = made.address();
    return new heddle_listener{std::move(made), std::move(bound)};
  });
}

void heddle_listener_destroy(heddle_listener* listener) { delete listener; }

const char* heddle_listener_address(const heddle_listener* listener) {
  return capi::peek(__func__, listener, "listener", [](auto& self) { return self.own_address.c_str(); });
}

uint16_t heddle_listener_port(const heddle_listener* listener) {
  return capi::peek(__func__, listener, "listener", [](auto& self) { return self.port(); });
}

heddle_code heddle_listener_accept(heddle_listener* listener, const heddle_options* options, heddle_op* op) {
  return capi::post<heddle::Endpoint>(
      __func__, op, [&] { return capi::need(listener, "listener").accept(capi::options_of(options)); });
}

heddle_code heddle_worker_accept(heddle_worker* worker, const heddle_options* options, heddle_op* op) {
  return capi::post<heddle::Endpoint>(__func__, op,
                                      [&] { return capi::need(worker, "worker").accept(capi::options_of(options)); });
}

heddle_code heddle_worker_connect(heddle_worker* worker, const char* address, const heddle_connect_options* options,
                                  heddle_op* op) {
  return capi::post<heddle::Endpoint>(__func__, op, [&] {
    return capi::need(worker, "worker").connect(capi::need_text(address, "address"), capi::connect_options_of(options));
  });
}

heddle_endpoint* heddle_endpoint_retain(heddle_endpoint* endpoint) {
  return capi::peek(__func__, endpoint, "endpoint", [](auto& self) {
    ++self.references;
    return &self;
  });
}

void heddle_endpoint_release(heddle_endpoint* endpoint) {
  if (!endpoint || --endpoint->references != 0) return;
  endpoint->set_user(nullptr);
  delete endpoint;
}

heddle_code heddle_worker_endpoint(heddle_worker* worker, heddle_endpoint_id id, heddle_endpoint** endpoint) {
  return capi::give(__func__, endpoint, "endpoint",
                    [&] { return capi::reference_to(capi::need(worker, "worker").endpoint(id), id); });
}

heddle_endpoint_id heddle_endpoint_get_id(const heddle_endpoint* endpoint) {
  return capi::peek(__func__, endpoint, "endpoint", [](auto& self) { return self.id(); });
}

void* heddle_endpoint_get_user(const heddle_endpoint* endpoint) {
  return capi::peek(__func__, endpoint, "endpoint", [](auto& self) { return self.own_user; });
}

heddle_code heddle_endpoint_set_user(heddle_endpoint* endpoint, void* user) {
  return capi::guarded(__func__, [&] { capi::need(endpoint, "endpoint").own_user = user; });
}

heddle_code heddle_endpoint_get_info(heddle_endpoint* endpoint, heddle_endpoint_info* info) {
  return capi::guarded(__func__,
                       [&] { capi::write_result(capi::info_of(capi::need(endpoint, "endpoint")), info, "info"); });
}

heddle_code heddle_endpoint_rails(const heddle_endpoint* endpoint, heddle_rail_fn visit, void* user) {
  return capi::guarded(__func__, [&] {
    capi::need(visit, "visit");
    for (const heddle::RailInfo& rail : capi::need(endpoint, "endpoint").rails()) {
      const heddle_rail_info view{.size = sizeof view,
                                  .device = rail.device.c_str(),
                                  .peer_device = rail.peer_device.c_str(),
                                  .lanes = rail.lanes,
                                  .striped_bytes = rail.striped_bytes,
                                  .failures = rail.failures};
      visit(user, &view);
    }
  });
}

heddle_code heddle_endpoint_flush(heddle_endpoint* endpoint, const heddle_options* options, heddle_op* op) {
  return capi::post(__func__, op, [&] { return capi::need(endpoint, "endpoint").flush(capi::options_of(options)); });
}

heddle_code heddle_endpoint_writable(heddle_endpoint* endpoint, const heddle_options* options, heddle_op* op) {
  return capi::post(__func__, op, [&] { return capi::need(endpoint, "endpoint").writable(capi::options_of(options)); });
}

heddle_code heddle_endpoint_close(heddle_endpoint* endpoint, const heddle_options* options, heddle_op* op) {
  return capi::post(__func__, op, [&] { return capi::need(endpoint, "endpoint").close(capi::options_of(options)); });
}

heddle_code heddle_endpoint_abort(heddle_endpoint* endpoint) {
  return capi::guarded(__func__, [&] { capi::need(endpoint, "endpoint").abort(); });
}

heddle_code heddle_endpoint_closed(heddle_endpoint* endpoint, const heddle_options* options, heddle_op* op) {
  return capi::post(__func__, op, [&] { return capi::need(endpoint, "endpoint").closed(capi::options_of(options)); });
}
