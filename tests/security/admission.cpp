// Whom a listener with a secret lets in, and whom a dialler with one believes.
#include <openssl/ssl.h>

#include <deque>
#include <memory>

#include "security/scene.hpp"
#include "support/stranger.hpp"

namespace heddle::test {
namespace {

constexpr const char* no_proof = "the listener has a secret, and the dialler has none";
constexpr const char* bad_proof = "the sides have different secrets, or their handshake was changed on the way";
constexpr const char* remedy = "HEDDLE_SECURITY_SECRET_FILE=FILE";
constexpr std::string_view clear_hello("HEDL\2\0\1\0\x08\0\0\0\0\0\0\0\0\0\0\0", 20);

/// Under `auto`, the server loads a plugin only once a dialler has proposed it, and logs that.
struct Guarded : Scene {
  explicit Guarded(Changes clients = {with_secret, verbose})
      : Scene({with_secret, verbose, {"provider", "auto"}, {"security.open", "true"}}, clients) {}

  void check_kept_out(const char* why) {
    until_dropped(1);
    CHECK(server.log == Mentions{"dropped the dialler at 127.0.0.1:"});
    CHECK(server.log == Mentions{why});
    CHECK(greetings_seen == 0);
    CHECK_FALSE(server.log == Mentions{"heddle-tcp.so"});

    CHECK(Node({with_secret}).dial(server).status() == Code::ok);
    CHECK(greetings_seen == 1);
    CHECK(server.log == Mentions{"heddle-tcp.so"});
  }

  void check_refused(Code code, const char* why) {
    const Status refusal = dial();
    CHECK(refusal == code);
    CHECK(refusal == Mentions{"cannot connect to " + relay.address() + ", while "});
    CHECK(refusal == Mentions{why});
    check_kept_out(why);
  }
};

/// All that a dialler with the secret sends in its handshake.
std::string recorded_handshake() {
  Scene scene;
  REQUIRE(scene.dial() == Code::ok);
  return scene.relay.from_diallers;
}

/// Has the client dial a listener that `serve` plays.
Status dial_impostor(const std::function<void(Wire&)>& serve) {
  Scene scene;
  const Port port;
  auto connect = scene.start_dial(port.address());
  std::optional<Wire> dialler;
  scene.until([&] {
    if (Wire accepted = port.accept()) dialler.emplace(std::move(accepted));
    if (dialler) serve(*dialler);
    return connect.ready();
  });
  return connect.status();
}

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

Owned<SSL> server_with_certificate() {
  const Owned<EVP_PKEY> key(EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519"), EVP_PKEY_free);
  const Owned<X509> certificate(X509_new(), X509_free);
  X509_gmtime_adj(X509_getm_notBefore(certificate.get()), 0);
  X509_gmtime_adj(X509_getm_notAfter(certificate.get()), 3600);
  X509_set_pubkey(certificate.get(), key.get());
  REQUIRE(X509_sign(certificate.get(), key.get(), nullptr) > 0);
  const Owned<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  REQUIRE(SSL_CTX_use_cert_and_key(context.get(), certificate.get(), key.get(), nullptr, 1) == 1);
  return {SSL_new(context.get()), SSL_free};
}

}  // namespace

TEST_CASE("a dialler with no secret is refused, even by a listener that is open, and both sides are told the remedy") {
  Guarded scene({verbose});
  scene.check_refused(Code::access_denied, no_proof);
  CHECK(scene.relay.from_listener == Mentions{remedy});
  CHECK(scene.server.log == Mentions{remedy});
}

TEST_CASE("a dialler with another secret is refused") {
  Guarded({{"security.secret", other_secret}, verbose}).check_refused(Code::access_denied, bad_proof);
}

TEST_CASE("a dialler with a secret does not fall back for a listener that has none") {
  Scene scene({verbose});
  const Status refusal = scene.dial();
  CHECK(refusal == Code::access_denied);
  for (const std::string& told : {std::string(refusal.message()), scene.server.log})
    CHECK(told == Mentions{"the dialler has a secret, and the listener has none. Give both sides the same"});
  CHECK(scene.greetings_seen == 0);
  scene.relay.pass_on();
  CHECK_FALSE(scene.relay.from_diallers == Mentions{greeting});
}

TEST_CASE_FIXTURE(Guarded, "a handshake that is replayed is refused") {
  const Stranger replay(server.listener, recorded_handshake());
  CHECK(replay.answer(server).starts_with("\x16\x03"));  // so its first record was good
  check_kept_out(bad_proof);
}

TEST_CASE("a handshake is refused without its key, its key share, its key modes, its groups or its TLS version") {
  for (const std::size_t extension : {41, 51, 45, 10, 43}) {
    CAPTURE(extension);
    Guarded scene;
    scene.relay.edit = [&](std::string& record, int number) {
      if (number == 0) record = without_extension(record, extension);
    };
    scene.check_refused(Code::access_denied, bad_proof);
  }
}

TEST_CASE_FIXTURE(Guarded, "a hello in the clear in place of TLS is refused") {
  relay.edit = [](std::string& record, int) { record = clear_hello; };
  check_refused(Code::access_denied, no_proof);
}

TEST_CASE("a changed bit in the encrypted hello or proposal ends the handshake before a provider is opened") {
  // TLS's own two records come first.
  for (const int changed : {2, 3}) {
    Guarded scene;
    scene.relay.edit = [&](std::string& record, int number) { record.at(20) ^= number == changed ? 1 : 0; };
    const Status refusal = scene.dial();
    CHECK(refusal == Code::protocol_error);
    CHECK(refusal == Mentions{"its encrypted data was changed on the way"});
    CHECK(std::exchange(scene.greetings_seen, 0) == (changed == 2 ? 0 : 1));
    scene.check_kept_out("its encrypted data was changed on the way");
  }
}

TEST_CASE("a dialler does not believe a listener that agrees in the clear") {
  for (const char kind : {'\3', '\4', '\5'}) {  // agree, decline, ready
    std::string heard;
    const Status refusal = dial_impostor([&](Wire& dialler) {
      if (const std::string bytes = dialler.read(); !bytes.empty() && std::exchange(heard, heard + bytes).empty())
        dialler.write(std::string("HEDL\2\0", 6) + kind + std::string("\0\4\0\0\0\1\0\0\0", 9));
    });
    CHECK(refusal == Code::access_denied);
    CHECK(refusal == Mentions{"the listener has not proved the secret"});
    CHECK_FALSE(heard == Mentions{greeting});
  }
}

TEST_CASE("a dialler does not take a certificate for the secret") {
  const Owned<SSL> tls = server_with_certificate();
  const Status refusal = dial_impostor([&](Wire& dialler) {
    if (SSL_get_fd(tls.get()) < 0) SSL_set_fd(tls.get(), dialler.descriptor());
    CHECK(SSL_accept(tls.get()) != 1);
  });
  CHECK(refusal == Code::access_denied);
  CHECK(refusal == Mentions{"while proving the secret"});
  CHECK(refusal == Mentions{"certificate verify failed"});
}

TEST_CASE("diallers that are refused, or stall at any step of TLS, give their places to one that has the secret") {
  const std::string replay = recorded_handshake();
  std::string rest = replay;
  const std::string first = take_record(rest);
  for (const std::string& words : {std::string(), first.substr(0, 1), first.substr(0, 100), first,
                                   first + rest.substr(0, 10), replay, std::string(clear_hello)}) {
    CAPTURE(words.size());
    Node server({with_secret, {"listen.pending", "4"}, {"listen.silence", "1h"}, {"connect.timeout", "1h"}});
    std::deque<Stranger> strangers;
    for (int i = 0; i < 12; ++i) strangers.emplace_back(server.listener, words);
    CHECK(Node({with_secret}).dial(server).status() == Code::ok);
    CHECK(server.worker.counters().dropped_diallers >= 9);
  }
}

TEST_CASE("a dialler that is sent away in the middle of TLS, while its own program computes, dials again") {
  Scene scene({with_secret, {"listen.pending", "1"}, {"listen.silence", "1h"}});
  auto connect = scene.start_dial(scene.relay.address());
  scene.client.progress_until([&] { return scene.relay.pass_on(), !scene.relay.from_diallers.empty(); });
  const Stranger rival(scene.server.listener, "?");
  scene.server.progress_until([&] { return scene.server.worker.counters().dropped_diallers == 2; });
  CHECK(scene.finish(connect) == Code::ok);
  CHECK(scene.relay.dials() == 2);
}

TEST_CASE("however many diallers are refused, each kind of refusal is one warning") {
  Node server({with_secret});
  Node client;
  for (int round = 0; round < 3; ++round) {
    CHECK(client.dial(server).status() == Code::access_denied);
    CHECK(client.dial(server, {.secret = other_secret}).status() == Code::access_denied);
  }
  CHECK(std::ranges::count(server.log, '\n') == 2);
}

TEST_CASE("a listener's or a dial's own secret replaces that of the settings") {
  const std::string own(4096, '\0');
  Node server({with_secret}, {.secret = own});
  Node client({with_secret});
  CHECK(client.dial(server).status() == Code::access_denied);
  CHECK(client.dial(server, {.secret = own.substr(1)}).status() == Code::access_denied);
  CHECK(client.dial(server, {.secret = own}).get().info().authenticated);
  CHECK(server.dial(client).status() == Code::ok);

  CHECK(client.dial(server, {.secret = "fifteen letters"}).status() == Code::invalid_argument);
  CHECK(thrown_by([&] { (void)server.worker.listen("127.0.0.1:0", {.secret = own + "x"}); }) ==
        Mentions{"has 4097 bytes"});
}

TEST_CASE("a peer proves its own secret, and does not dial again once it is refused") {
  Scene scene({with_secret}, {});
  std::size_t dials = 0;
  for (const char* own : {"", other_secret, secret}) {
    Peer peer(scene.client.worker, scene.relay.address(), {.first_backoff = 1us, .secret = own});
    CHECK(scene.finish(peer.connect()) == (std::string_view(own) == secret ? Code::ok : Code::access_denied));
    scene.finish(scene.client.worker.timer(10ms));
    CHECK(scene.relay.dials() == ++dials);
  }
}

TEST_CASE("a connection stays encrypted when it is assigned to a worker whose own settings have no secret") {
  Node helper;
  Node server({with_secret}, {.assign = [&](auto, auto) { return helper.worker.mailbox(); }});
  Node client({with_secret});
  const std::string longest(4096, 'g');
  auto connect = client.worker.connect(server.listener.address(), {.greeting = longest});
  client.progress_until([&] { return server.worker.progress(), helper.worker.progress(), connect.ready(); });
  Endpoint near = connect.get();
  Endpoint far = helper.worker.accept().get();
  CHECK(far.info().encrypted);
  CHECK(far.info().greeting == longest);
  CHECK(far.send(1, {}).wait() == Code::ok);
  CHECK(near.recv(1, {}).wait() == Code::ok);
}

}  // namespace heddle::test
