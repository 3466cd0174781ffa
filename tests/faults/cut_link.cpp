// A link that goes silent. The cases spend their time waiting, so they run side by side, each on a link of its own.
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <thread>

#include "faults/link.hpp"
#include "heddle/heddle.hpp"
#include "support/buffer.hpp"
#include "support/checks.hpp"
#include "support/processes.hpp"

namespace heddle::test {
namespace {

using namespace std::literals;
using Clock = std::chrono::steady_clock;

constexpr auto peer_timeout = 3s;
// The kernel probes once a second. The rest is for a busy host.
constexpr auto slack = 2s;
// An RDM endpoint gives back the work of a silent peer only after this long.
constexpr auto rdm_patience = 1s;
constexpr std::size_t bulk = 1 << 20;

/// `path` is "msg" or "rdm" for ofi:tcp, and otherwise the providers are the default.
Settings settings_for(std::string_view path, Settings settings) {
  if (path == "encrypted") return settings.set("security.secret", "the secret of this test");
  settings.set("security.open", "true");
  return path == "stream" ? settings : settings.set("provider", "ofi:tcp").set("ofi.endpoint", path);
}

/// One end of a connection over the link. The first listens, and works the link.
struct Shore {
  Shore(const Link& wire, int end, int socket, const char* endpoint, const Settings& base)
      : link(wire),
        is_first(end == 0),
        line(socket),
        context(settings_for(endpoint, base)),
        worker(context),
        listener(worker.listen(Link::addresses.at(end) + std::string(":4000"))) {
    meet();
    peer = is_first ? listener.accept().get() : worker.connect(Link::addresses[0] + std::string(":4000")).get();
    REQUIRE((peer.info().encrypted ? "encrypted" : peer.info().path) == endpoint);
    REQUIRE(peer.info().peer_address.starts_with(Link::addresses.at(1 - end)));
  }

  /// Returns once the other process has called it too, making progress meanwhile.
  void meet() {
    char token = 0;
    REQUIRE(::send(line, &token, 1, MSG_NOSIGNAL) == 1);
    for (pollfd news{.fd = line, .events = POLLIN}; ::poll(&news, 1, 1) == 0;) worker.progress();
    REQUIRE(::recv(line, &token, 1, 0) == 1);
  }

  void cut(const std::string& spared_port = "") {
    meet();
    if (is_first) link.cut_except(spared_port);
    meet();
    cut_at = Clock::now();
  }

  /// Limits what the first end sends.
  void slow_down(const std::string& rate) {
    if (is_first) link.run_at(0, "tc qdisc add dev wire root tbf burst 32k latency 20ms rate " + rate);
    meet();
  }

  void mend() {
    meet();
    if (is_first) link.mend();
    meet();
  }

  Key trade_keys(Region& region) {
    const Key::Serialized own = region.key_for(peer).serialize();
    Key::Serialized theirs{};
    auto send = peer.send(0, own);
    peer.recv(0, theirs).get();
    send.get();
    return Key::parse(theirs);
  }

  [[nodiscard]] std::chrono::nanoseconds left_of(std::chrono::nanoseconds limit) const {
    return std::max<std::chrono::nanoseconds>(cut_at + limit - Clock::now(), 0ns);
  }

  void check_lost(const Status& status) const {
    CHECK(status == Code::peer_lost);
    CHECK(status == Mentions{peer.info().peer_address});
    CHECK(status == Mentions{"does not answer"});
  }

  const Link& link;
  const bool is_first;
  const int line;
  Context context;
  Worker worker;
  Listener listener;
  Endpoint peer;
  Clock::time_point cut_at;
};

void fails_when_idle(Shore& shore) {
  auto closed = shore.peer.closed();
  shore.cut();
  while (!closed.ready() && shore.left_of(peer_timeout + slack) > 0ns) {
    shore.worker.progress();
    ::poll(nullptr, 0, 5);
  }
  shore.check_lost(closed.status());
}

void wakes_a_sleeper(Shore& shore) {
  auto receive = shore.peer.recv(1, {});
  pollfd descriptor{.fd = shore.worker.descriptor(), .events = POLLIN};
  shore.cut();
  unsigned turns = 0;
  for (; !receive.ready(); ++turns) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(shore.left_of(peer_timeout + slack));
    REQUIRE(left > 0ms);
    if (shore.worker.arm()) REQUIRE(::poll(&descriptor, 1, static_cast<int>(left.count())) == 1);
    shore.worker.progress();
  }
  shore.check_lost(receive.status());
  CHECK(turns < 100);
}

void fails_work_in_flight(Shore& shore) {
  Buffer memory(bulk, 1);
  Buffer out(bulk, 1);
  Buffer in(bulk);
  Region region = shore.worker.expose(memory.bytes(), Access::read_write);
  const Key key = shore.trade_keys(region);
  auto receive = shore.peer.recv(2, {});
  std::vector<Operation<>> doomed;
  std::vector<Operation<>> buffered;
  doomed.push_back(shore.peer.send(1, out.bytes()));
  shore.cut();
  doomed.push_back(shore.peer.get(in.bytes(), key));
  // More than the credits and the socket allow, so that the last wait in the core and in the provider.
  for (int i = 0; i < 100; ++i) {
    buffered.push_back(shore.peer.send(1, out.bytes().first(8000)));
    buffered.push_back(shore.peer.put(out.bytes(), key));
  }
  doomed.push_back(shore.peer.send(1, {}));
  doomed.push_back(shore.peer.flush());
  doomed.push_back(shore.peer.closed());

  shore.check_lost(receive.wait_for(shore.left_of(peer_timeout + slack)));
  const auto limit = peer_timeout + slack + (shore.peer.info().abortable ? 0s : rdm_patience);
  for (auto& operation : doomed) shore.check_lost(operation.wait_for(shore.left_of(limit)));
  for (auto& operation : buffered) {
    if (!operation.status().ok()) shore.check_lost(operation.status());
  }
}

void outlasts_a_short_cut(Shore& shore) {
  Buffer out(bulk, 1);
  Buffer in(bulk);
  shore.cut();
  auto send = shore.peer.send(1, out.bytes());
  auto receive = shore.peer.recv(1, in.bytes());
  CHECK(receive.wait_for(300ms) == Code::pending);
  shore.mend();
  CHECK(receive.wait() == Code::ok);
  CHECK(in.fault(1) == "");
  CHECK(send.wait() == Code::ok);
  CHECK(shore.peer.closed().wait_for(shore.left_of(peer_timeout + 500ms)) == Code::pending);
  shore.meet();
  CHECK(shore.peer.close().wait() == Code::ok);
}

/// The first end gives up a get and a send during the cut, and reuses their buffers. TCP then resends what it had.
void keeps_a_shorter_deadline(Shore& shore) {
  Buffer memory(bulk, 1);
  Buffer out(bulk, 2);
  Buffer in(bulk);
  Region region = shore.worker.expose(memory.bytes(), Access::read);
  const Key key = shore.trade_keys(region);
  if (!shore.is_first) {
    shore.peer.probe(1).get();
    shore.cut();
    auto receive = shore.peer.recv(1, in.bytes());
    shore.mend();
    if (receive.wait().ok()) CHECK(in.fault(2) == "");
    CHECK(shore.peer.closed().wait() == Code::peer_lost);
    return shore.meet();
  }
  auto send = shore.peer.send(1, out.bytes(), {.timeout = 1min});
  shore.cut();
  const Status status = shore.peer.get(in.bytes(), key, {.timeout = 100ms}).wait_for(shore.left_of(slack));
  CHECK(status == Code::timed_out);
  CHECK(status == Mentions{shore.peer.info().peer_address});
  CHECK_FALSE(send.ready());
  send.cancel();
  CHECK(send.wait_for(shore.left_of(slack)) == Code::cancelled);
  shore.peer.abort();  // unless the peer's grace has done so
  fill(out.bytes(), 3);
  shore.mend();
  shore.meet();
  CHECK(shore.peer.closed().wait() == Code::aborted);
  (void)shore.worker.recv(2, {}).wait_for(500ms);
  CHECK(in.is_blank());
}

/// Its window closes, and stays so for longer than the timeout.
void outlasts_a_busy_peer(Shore& shore) {
  Buffer data(16 * bulk, shore.is_first ? 1 : 0);
  Region region = shore.worker.expose(data.bytes(), Access::write);
  const Key key = shore.trade_keys(region);
  shore.meet();
  if (shore.is_first) {
    auto put = shore.peer.put(data.bytes(), key, {.notify = 1});
    CHECK(put.wait_for(peer_timeout) == Code::pending);
    CHECK(put.wait() == Code::ok);
  } else {
    std::this_thread::sleep_for(peer_timeout + 1s);
    CHECK(shore.peer.recv(1, {}).wait() == Code::ok);
    CHECK(data.fault(1) == "");
  }
}

void fails_behind_a_full_window(Shore& shore) {
  Buffer data(16 * bulk, 1);
  Region region = shore.worker.expose(data.bytes(), Access::write);
  const Key key = shore.trade_keys(region);
  shore.meet();
  if (!shore.is_first) return std::this_thread::sleep_for(peer_timeout + slack + 1s);
  auto put = shore.peer.put(data.bytes(), key);
  CHECK(put.wait_for(500ms) == Code::pending);
  shore.link.cut();
  shore.check_lost(put.wait_for(peer_timeout + slack));
}

// In these only the provider's own port is dropped, and the control socket lives.

void expect_blocked_path(Shore& shore) {
  const Status status = shore.peer.closed().wait_for(shore.left_of(peer_timeout + slack));
  CHECK(status == Code::peer_lost);
  CHECK(status == Mentions{"blocks the provider's own path"});
}

void fails_a_trickle(Shore& shore) {
  shore.cut("4000");
  for (int count = 0; shore.is_first && count < 50 && shore.peer.closed().wait_for(100ms) == Code::pending; ++count)
    shore.peer.send(1, {}).detach();
  expect_blocked_path(shore);
}

void fails_a_flood(Shore& shore) {
  Buffer data(16 * bulk, 1);
  Region region = shore.worker.expose(data.bytes(), Access::write);
  const Key key = shore.trade_keys(region);
  shore.cut("4000");
  const Operation<> put = shore.is_first ? shore.peer.put(data.bytes(), key) : Operation<>();
  expect_blocked_path(shore);
}

void fails_a_late_read(Shore& shore) {
  Buffer data(bulk, 1);
  const Operation<> send = shore.is_first ? shore.peer.send(1, data.bytes()) : Operation<>();
  CHECK(shore.peer.closed().wait_for(1s) == Code::pending);
  shore.cut("4000");
  const Operation<Received> receive = shore.is_first ? Operation<Received>() : shore.peer.recv(1, data.bytes());
  expect_blocked_path(shore);
}

// In these the link is only slow.

void closes_behind_a_long_message(Shore& shore) {
  Buffer data(6 * bulk, shore.is_first ? 1 : 0);
  shore.slow_down("10mbit");
  if (shore.is_first) shore.peer.send(1, data.bytes()).detach();
  if (!shore.is_first) shore.peer.probe(1).get();
  const Operation<Received> receive = shore.is_first ? Operation<Received>() : shore.peer.recv(1, data.bytes());
  CHECK(shore.peer.close().wait() == Code::ok);
  CHECK(data.fault(1) == "");
}

void closes_behind_short_messages(Shore& shore) {
  Buffer data(4000, 1);
  shore.slow_down("1mbit");
  for (int count = 0; count < 150; ++count)
    REQUIRE((shore.is_first ? shore.peer.send(1, data.bytes()).wait() : shore.peer.recv(1, data.bytes()).wait()).ok());
  CHECK((shore.is_first ? shore.peer.close() : shore.peer.closed()).wait() == Code::ok);
}

void cancels_alone(Shore& shore) {
  Buffer data(8 * bulk, 1);
  shore.slow_down("3mbit");
  if (shore.is_first) {
    CHECK(shore.peer.send(1, data.bytes(), {.timeout = 1s}).wait() == Code::timed_out);
  } else {
    CHECK(shore.peer.recv(1, data.bytes()).wait() == Code::withdrawn);
  }
  CHECK(shore.peer.close().wait() == Code::ok);
}

struct Scene {
  const char* name;
  void (*script)(Shore&);
  const char* endpoint;
  Settings settings = Settings().set("peer.timeout", std::to_string(peer_timeout.count()) + "s");
};

void play(const Scene& scene) {
  const Link link;
  const auto end = [&](int number) {
    return [&, number](int line) {
      INFO(std::string(scene.name), ", on ", std::string(scene.endpoint), ", at end ", number);
      link.enter(number);
      Shore shore(link, number, line, scene.endpoint, scene.settings);
      scene.script(shore);
      shore.meet();
    };
  };
  CHECK(run_processes(end(0), end(1)) == "");
}

}  // namespace

TEST_CASE("a cut link fails the endpoint within peer.timeout, naming the peer, or at an earlier deadline") {
  // Loading libfabric is slow, so it is done once, here.
  (void)Context(Settings().set("provider", "ofi:tcp")).devices();
  std::vector<std::function<void()>> scenes;
  std::vector<std::function<void()>> brief;  // among the others, mending the link would take too long
  for (const char* endpoint : {"stream", "encrypted", "msg", "rdm"}) {
    const auto add = [&](const char* name, void (*script)(Shore&)) {
      scenes.emplace_back([=] { play({name, script, endpoint}); });
    };
    add("idle", fails_when_idle);
    add("with work in flight", fails_work_in_flight);
    if (endpoint == "encrypted"sv) continue;
    add("asleep", wakes_a_sleeper);
    brief.emplace_back([=] { play({"with a short cut", outlasts_a_short_cut, endpoint}); });
    add("with a shorter deadline", keeps_a_shorter_deadline);
    add("with a busy peer and no cut", outlasts_a_busy_peer);
    const auto add_slow = [&](const char* name, void (*script)(Shore&), const Settings& settings) {
      scenes.emplace_back([=] { play({name, script, endpoint, settings}); });
    };
    const Settings brisk = Settings().set("close.timeout", "3s").set("protocol.transfer_limit", "128KiB");
    if (endpoint != "rdm"sv) add_slow("slow, closing behind a long message", closes_behind_a_long_message, brisk);
    if (endpoint == "stream"sv) {
      add_slow("slow, closing behind short messages", closes_behind_short_messages, brisk);
      add_slow("slow, with a timeout", cancels_alone, Settings().set("peer.grace", "2s"));
      add("behind a full window", fails_behind_a_full_window);
      continue;
    }
    add("its data port, under a trickle", fails_a_trickle);
    add("its data port, under a flood", fails_a_flood);
    add("its data port, before a read", fails_a_late_read);
  }
  run_side_by_side(scenes);
  run_side_by_side(brief);
}

}  // namespace heddle::test
