#include "conformance/side.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <iostream>
#include <set>
#include <thread>

namespace heddle::test {
namespace {

Settings settings_for(bool is_server, const Overrides& overrides) {
  Settings settings = Settings::load();
  // Emulated rigs are slow, and no test here is about speed.
  settings.set("close.timeout", "60s").set("connect.timeout", "60s").set("peer.grace", "60s");
  if (const char* own = std::getenv(is_server ? "HEDDLE_TEST_SERVER" : "HEDDLE_TEST_CLIENT")) {
    const std::string_view text = own;
    settings.set(text.substr(0, text.find('=')), text.substr(text.find('=') + 1));
  }
  for (const auto& [key, value] : overrides) settings.set(key, value);
  return settings;
}

void run_side(bool is_server, int line, const Script& script, const Overrides& overrides) {
  INFO(std::string(is_server ? "on the server" : "on the client"));
  // Under Yama, this is what lets two siblings read each other's memory.
  ::prctl(PR_SET_PTRACER, ::getppid());
  Side side(is_server, line, overrides);
  script(side);
  if (side.worker && side.peer && !side.has_seen_ending) CHECK(side.peer.close().wait() == Code::ok);
  CHECK_MESSAGE(side.log.find("breaks the plugin ABI") == std::string::npos, side.log);
}

}  // namespace

bool has_device_buffers(bool is_server) {
  const char* const given = std::getenv("HEDDLE_TEST_DEVICE");
  const std::string whose = given ? given : "";
  if (whose != "client" && whose != "server" && whose != "both" && !whose.empty())
    throw std::invalid_argument("HEDDLE_TEST_DEVICE must be client, server or both");
  return whose == "both" || whose == (is_server ? "server" : "client");
}

Side::Side(bool is_the_server, int line, const Overrides& overrides)
    : is_server(is_the_server),
      context(settings_for(is_server, overrides),
              [this](LogLevel, std::string_view message) {
                log.append(message).append("\n");
                std::cerr << (is_server ? "server: " : "client: ") << message << "\n";
              }),
      worker(std::in_place, context),
      listener(worker->listen("127.0.0.1:0")),
      line_(line) {
  if (has_device_buffers(is_server)) on_device.emplace(context);
  const std::uint16_t other_port = trade(listener.port());
  address = is_server ? listener.address() : "127.0.0.1:" + std::to_string(other_port);
  peer = is_server ? listener.accept().get() : worker->connect(address).get();
  check_provider();
}

/// A run that silently fell back to something else would prove nothing.
void Side::check_provider() const {
  const Settings& settings = context.settings();
  const EndpointInfo& info = peer.info();
  if (settings.get("provider") != "auto") REQUIRE(info.provider.starts_with(settings.get("provider")));
  const std::string& path = settings.get(info.provider == "verbs" ? "verbs.path" : "ofi.endpoint");
  if (path != "auto" && (info.provider == "verbs" || info.provider.starts_with("ofi:"))) REQUIRE(info.path == path);
  if (settings.get("protocol.rendezvous_threshold") == "0") REQUIRE(info.rendezvous_threshold == 0);
  if (settings.get("protocol.one_sided") == "false") REQUIRE(!info.one_sided);
}

void Side::exchange(void* value, std::size_t size, bool with_progress) {
  REQUIRE(::send(line_, value, size, MSG_NOSIGNAL) == static_cast<ssize_t>(size));
  if (with_progress && worker) {
    progress_until([&] {
      pollfd line{.fd = line_, .events = POLLIN};
      return ::poll(&line, 1, 0) == 1;
    });
  }
  REQUIRE_MESSAGE(::recv(line_, value, size, MSG_WAITALL) == static_cast<ssize_t>(size), "the other process has gone");
}

void Side::sync_idle() {
  char token = 0;
  exchange(&token, 1, false);
}

void Side::progress_until(const std::function<bool()>& done) {
  // Bounded by run_processes, which kills a process that takes too long.
  while (!done()) {
    if (worker->progress() == 0) std::this_thread::sleep_for(20us);
  }
}

Status Side::ending() {
  has_seen_ending = true;
  return peer.closed().wait();
}

void Side::linger() {
  const auto end = std::chrono::steady_clock::now() + 50ms;
  progress_until([&] { return std::chrono::steady_clock::now() > end; });
}

std::vector<std::size_t> Side::sizes() {
  constexpr std::size_t largest = (8 << 20) + 1;
  const EndpointInfo& info = peer.info();
  // A put that travels as a message spends 8 bytes of each fragment on its offset.
  const std::array own = {info.inline_limit,      info.rendezvous_threshold, info.inline_put_limit, info.fragment_size,
                          info.fragment_size - 8, info.copy_limit,           info.transfer_limit};
  std::set<std::size_t> sizes = {0, 1, 65535, 65536, 65537, largest};
  for (const auto& thresholds : {own, trade(own)}) {
    for (const std::size_t threshold : thresholds) {
      if (threshold > 0 && threshold < largest) sizes.insert({threshold - 1, threshold, threshold + 1});
    }
  }
  return {sizes.begin(), sizes.end()};
}

std::pair<Endpoint, Endpoint> Side::dial_self() {
  Endpoint dialled = worker->connect(listener.address()).get();
  return {dialled, listener.accept().get()};
}

void run_pair(const Script& server, const Script& client, const Overrides& overrides) {
  // Loading libfabric is slow, so it is done once, here. No device is opened before the fork.
  static const Context loaded;
  CHECK(run_processes([&](int line) { run_side(true, line, server, overrides); },
                      [&](int line) { run_side(false, line, client, overrides); }) == "");
}

void finish_all(std::vector<Operation<>>& operations) {
  for (Operation<>& operation : operations) REQUIRE(operation.wait() == Code::ok);
  operations.clear();
}

}  // namespace heddle::test
