#include "c/dialling.hpp"
#include "c/posting.hpp"

struct heddle_peer : heddle::Peer {
  using Peer::Peer;
};

heddle::PeerOptions heddle::c::peer_options_of(const heddle_peer_options* options) {
  const heddle_peer_options given = read_options(options);
  PeerOptions how;
  how.greeting = need_greeting(given.greeting, given.greeting_length);
  if (given.from) how.from = given.from;
  how.dial_timeout = timeout_of(given.dial_timeout_ns);
  if (given.first_backoff_ns != 0) how.first_backoff = duration_of(given.first_backoff_ns);
  if (given.max_backoff_ns != 0) how.max_backoff = duration_of(given.max_backoff_ns);
  if (given.queue_limit != 0) how.queue_limit = given.queue_limit;
  how.secret = need_secret(given.secret, given.secret_length);
  return how;
}

heddle_code heddle_peer_create(heddle_worker* worker, const char* address, const heddle_peer_options* options,
                               heddle_peer** peer) {
  return capi::give(__func__, peer, "peer", [&] {
    return new heddle_peer(capi::need(worker, "worker"), capi::need_text(address, "address"),
                           capi::peer_options_of(options));
  });
}

void heddle_peer_destroy(heddle_peer* peer) { delete peer; }

heddle_code heddle_peer_connect(heddle_peer* peer, const heddle_options* options, heddle_op* op) {
  return capi::post_unless_orphan<heddle::Endpoint>(
      __func__, op, [&] { return capi::need(peer, "peer").connect(capi::options_of(options)); });
}

heddle_code heddle_peer_endpoint(const heddle_peer* peer, heddle_endpoint** endpoint) {
  return capi::give(__func__, endpoint, "endpoint",
                    [&] { return capi::reference_or_null(capi::need(peer, "peer").endpoint()); });
}

heddle_code heddle_peer_last_failure(const heddle_peer* peer) {
  return peer ? capi::code_of_wait(peer->last_failure()) : capi::fail_for_null(__func__, "peer");
}

const char* heddle_peer_address(const heddle_peer* peer) {
  return capi::peek(__func__, peer, "peer", [](auto& self) { return self.address().c_str(); });
}

heddle_code heddle_peer_send(heddle_peer* peer, heddle_tag tag, const void* data, size_t length,
                             const heddle_send_options* options, heddle_op* op) {
  return capi::post_unless_orphan(__func__, op, [&] {
    return capi::need(peer, "peer").send(tag, capi::need_bytes(data, length, "data"), capi::options_of(options));
  });
}

heddle_code heddle_peer_send_active(heddle_peer* peer, heddle_handler_id id, const void* header, size_t header_length,
                                    const void* payload, size_t length, const heddle_send_options* options,
                                    heddle_op* op) {
  return capi::post_unless_orphan(__func__, op, [&] {
    return capi::need(peer, "peer")
        .send_active(id, capi::need_bytes(header, header_length, "header"),
                     capi::need_bytes(payload, length, "payload"), capi::options_of(options));
  });
}

heddle_code heddle_peer_recv(heddle_peer* peer, heddle_tag tag, heddle_tag mask, void* buffer, size_t length,
                             const heddle_options* options, heddle_op* op) {
  return capi::post_unless_orphan<heddle::Received>(__func__, op, [&] {
    return capi::need(peer, "peer")
        .recv({tag, mask}, capi::need_bytes(buffer, length, "buffer"), capi::options_of(options));
  });
}

heddle_code heddle_peer_flush(heddle_peer* peer, const heddle_options* options, heddle_op* op) {
  return capi::post_unless_orphan(__func__, op,
                                  [&] { return capi::need(peer, "peer").flush(capi::options_of(options)); });
}

heddle_code heddle_peer_close(heddle_peer* peer, const heddle_options* options, heddle_op* op) {
  return capi::post_unless_orphan(__func__, op,
                                  [&] { return capi::need(peer, "peer").close(capi::options_of(options)); });
}
