// A peer handle: dialling at first use, waiting for a listener, and dialling again.
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <optional>
#include <vector>

#include "api/node.hpp"

namespace heddle::test {
namespace {

/// A port that is bound, so that no other test gets it, and where nothing listens until `open`.
struct LateListener : Node {
  LateListener() {
    const int on = 1;
    sockaddr_in place{.sin_family = AF_INET, .sin_port = 0, .sin_addr = {htonl(INADDR_LOOPBACK)}, .sin_zero = {}};
    socklen_t size = sizeof place;
    REQUIRE(::setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0);
    REQUIRE(::bind(holder, reinterpret_cast<sockaddr*>(&place), size) == 0);
    REQUIRE(::getsockname(holder, reinterpret_cast<sockaddr*>(&place), &size) == 0);
    address = "127.0.0.1:" + std::to_string(ntohs(place.sin_port));
  }
  LateListener(const LateListener&) = delete;
  LateListener& operator=(const LateListener&) = delete;
  ~LateListener() { ::close(holder); }

  void open() {
    listener = worker.listen(address, {.screen = [this](auto, auto) {
                               ++dials;
                               if (is_failing) throw Error(Code::out_of_resources, "not now");
                               return refusal;
                             }});
  }
  Endpoint accept() { return listener.accept({.timeout = 60s}).get(); }
  void idle_for(std::chrono::nanoseconds time) { worker.timer(time).get(); }

  int holder = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  std::string address;
  int dials = 0;
  bool is_failing = false;
  std::optional<std::string> refusal;
};

const PeerOptions short_pauses{.first_backoff = 1ms, .max_backoff = 4ms};

}  // namespace

TEST_CASE_FIXTURE(LateListener, "a peer waits for its listener, dials once for all, and keeps the order of posts") {
  Peer peer(worker, address, {.greeting = "hello", .first_backoff = 1ms, .max_backoff = 4ms});
  std::vector<std::byte> large(1 << 20, std::byte{7});
  int header = 42;
  int seen = 0;
  worker.set_handler(3, [&](const Message& message) { seen = message.header_as<int>().value_or(0); });
  auto connect = peer.connect();
  auto first = peer.send(1, large);
  peer.send(2, {}).detach();
  auto active = peer.send_active(3, bytes_of(header));
  header = 0;
  auto answer = peer.recv(9, {});
  auto flush = peer.flush();
  progress_until([&] { return !peer.last_failure().ok(); });
  CHECK(peer.last_failure() == Code::refused);
  CHECK_FALSE(peer.endpoint());
  CHECK(flush.status() == Code::pending);

  open();
  const Endpoint near = connect.get();
  CHECK(near.id() == peer.endpoint().id());
  CHECK(peer.last_failure() == Code::ok);
  peer.send(4, {}).detach();
  Endpoint far = accept();
  CHECK(far.info().greeting == "hello");
  std::vector<std::byte> in(large.size());
  for (const Tag tag : {1, 2, 4}) CHECK(far.recv(any_tag, in).get().tag == tag);
  CHECK(in == large);
  far.send(9, {}).detach();
  CHECK(answer.get().tag == 9);
  sync_wait(worker, when_all(first, active, flush));
  CHECK(seen == 42);
  CHECK(peer.connect().status() == Code::ok);
  CHECK(peer.close().wait() == Code::ok);
  CHECK(peer.send(1, {}).status() == Code::closed);
  CHECK(dials == 1);
}

TEST_CASE_FIXTURE(LateListener, "what timed out or was cancelled while a peer dialled is never sent") {
  Peer peer(worker, address, short_pauses);
  auto patient = peer.send(3, {});
  progress_until([&] { return !peer.last_failure().ok(); });
  const Status late = peer.send(1, {}, {.timeout = 5ms}).wait();
  CHECK(late == Code::timed_out);
  CHECK(late == Mentions{"refused"});
  auto dropped = peer.send(2, {});
  dropped.cancel();
  CHECK(dropped.status() == Code::cancelled);
  auto timed = peer.recv(7, {}, {.timeout = 200ms});
  auto cancelled = peer.recv(8, {});
  auto abandoned = peer.recv(9, {});

  open();
  Endpoint far = accept();
  CHECK(far.recv(any_tag, {}).get().tag == 3);
  cancelled.cancel();
  abandoned = {};
  CHECK(cancelled.wait() == Code::cancelled);
  CHECK(timed.wait() == Code::timed_out);
  far.send(9, {}).detach();
  CHECK(peer.recv(9, {}, {.timeout = 60s}).wait() == Code::ok);
  CHECK(peer.flush().wait() == Code::ok);
}

TEST_CASE_FIXTURE(LateListener, "a peer backs off, and does not dial while nothing waits") {
  open();
  is_failing = true;
  Peer peer(worker, address, {.first_backoff = 10ms, .max_backoff = 40ms});
  CHECK(peer.flush().status() == Code::ok);
  idle_for(20ms);
  CHECK(dials == 0);

  const auto began = std::chrono::steady_clock::now();
  auto connect = peer.connect();
  progress_until([&] { return dials == 5; });
  CHECK(std::chrono::steady_clock::now() - began >= 5ms + 10ms + 20ms + 20ms);
  CHECK(peer.last_failure() == Mentions{"not now"});
  connect.cancel();
  idle_for(100ms);
  CHECK(dials == 5);
  is_failing = false;
  CHECK(peer.connect().wait() == Code::ok);
}

TEST_CASE_FIXTURE(LateListener, "a peer fails at once for what dialling again cannot mend") {
  CHECK(Peer(worker, "no port").connect().wait() == Code::invalid_argument);
  open();
  refusal = "not you";
  Peer peer(worker, address, short_pauses);
  auto send = peer.send(1, {});
  CHECK(peer.connect().wait() == Mentions{"not you"});
  CHECK(send.status() == Code::refused);
  CHECK(dials == 1);
  CHECK(worker.shutdown().wait() == Code::ok);
  CHECK(peer.connect().wait() == Code::closed);
}

TEST_CASE_FIXTURE(LateListener, "a peer does not dial again a listener that speaks another protocol") {
  REQUIRE(::listen(holder, 1) == 0);
  Peer peer(worker, address, short_pauses);
  auto connect = peer.connect();
  const int stranger = ::accept(holder, nullptr, nullptr);
  constexpr std::string_view banner = "220 this is a mail server, and has nothing to do with Heddle\r\n";
  CHECK(::write(stranger, banner.data(), banner.size()) > 0);
  CHECK(connect.wait() == Code::protocol_error);
  ::close(stranger);
}

TEST_CASE_FIXTURE(LateListener, "after a loss a peer dials at its next use, resends nothing, and its flush tells") {
  open();
  Peer peer(worker, address, short_pauses);
  CHECK(peer.send(1, {}).wait() == Code::ok);
  Endpoint far = accept();
  CHECK(far.recv(1, {}).wait() == Code::ok);
  auto receive = peer.recv(1, {});
  far.abort();
  CHECK(receive.wait() == Code::peer_lost);
  progress_until([&] { return !peer.endpoint(); });
  CHECK(peer.last_failure() == Code::peer_lost);
  idle_for(20ms);
  CHECK(dials == 1);

  peer.send(2, {}).detach();
  far = accept();
  CHECK(far.recv(any_tag, {}).get().tag == 2);
  CHECK(peer.flush().wait() == Mentions{"may not have arrived"});
  CHECK(peer.flush().wait() == Code::ok);

  // This loss has had no callback yet, and everything before it was flushed.
  Endpoint(peer.endpoint()).abort();
  peer.send(3, {}).detach();
  CHECK(accept().recv(any_tag, {}).get().tag == 3);
  CHECK(peer.flush().wait() == Code::ok);
  Endpoint(peer.endpoint()).abort();
  receive = peer.recv(4, {});
  accept().send(4, {}).detach();
  CHECK(receive.wait() == Code::ok);
}

TEST_CASE_FIXTURE(LateListener, "messages from a peer's last connection stay receivable") {
  open();
  Peer peer(worker, address, short_pauses);
  peer.send(1, {}).detach();
  Endpoint far = accept();
  far.send(2, {}).detach();
  CHECK(far.close().wait() == Code::ok);
  progress_until([&] { return !peer.endpoint(); });
  CHECK(peer.last_failure() == Code::closed);
  CHECK(peer.recv(2, {}).status() == Code::ok);
  CHECK(peer.flush().status() == Code::ok);

  auto next = peer.recv(2, {});
  accept().send(2, {}).detach();
  CHECK(next.wait() == Code::ok);
}

TEST_CASE_FIXTURE(LateListener, "a peer's queue is bounded, and its flush tells of sends that failed unseen") {
  Peer peer(worker, address, {.queue_limit = 2});
  auto receive = peer.recv(1, {});
  auto send = peer.send(1, {});
  CHECK(peer.send(2, {}).status() == Mentions{"queue_limit"});
  send.cancel();
  CHECK(peer.flush().status() == Code::prior_failed);
  CHECK(peer.flush().status() == Code::ok);

  (void)peer.send(1, {});
  CHECK(peer.flush().status() == Code::prior_failed);
  peer.send(1, {}, {.timeout = 1ms}).detach();
  CHECK(peer.close().wait() == Code::prior_failed);
  CHECK(receive.status() == Code::closed);
}

TEST_CASE_FIXTURE(Node, "a peer refuses options and headers that make no sense") {
  CHECK(thrown_by([&] { Peer(worker, "a:1", {.first_backoff = 0ms}); }) == Mentions{"first_backoff"});
  CHECK(thrown_by([&] { Peer(worker, "a:1", {.max_backoff = 1ms}); }) == Mentions{"max_backoff"});
  CHECK(thrown_by([&] { Peer(worker, "a:1", {.queue_limit = 0}); }) == Mentions{"queue_limit"});
  const std::vector<std::byte> header(max_header + 1);
  CHECK(Peer(worker, listener.address()).send_active(1, header).status() == Code::invalid_argument);
}

TEST_CASE("a peer and its worker may be destroyed in either order, while it dials or is connected") {
  for (const int variant : {0, 1, 2, 3}) {
    std::optional<LateListener> node(std::in_place);
    std::optional<Peer> peer(std::in_place, node->worker, node->address, short_pauses);
    auto receive = peer->recv(1, {});
    node->progress_until([&] { return !peer->last_failure().ok(); });
    if (variant >= 2) {
      node->open();
      CHECK(peer->connect().wait() == Code::ok);
    }
    if (variant % 2 == 0) {
      peer.reset();
      CHECK(receive.wait() == (variant >= 2 ? Code::closed : Code::cancelled));
      node->idle_for(10ms);
    } else {
      node.reset();
      CHECK(receive.status() == Code::cancelled);
      CHECK(peer->send(1, {}).status() == Code::invalid_argument);
      CHECK(peer->recv(1, {}).status() == Code::invalid_argument);
      CHECK(peer->close().status() == Code::invalid_argument);
    }
  }
}

}  // namespace heddle::test
