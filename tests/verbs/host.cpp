#include "host.hpp"

#include <chrono>
#include <filesystem>
#include <thread>

namespace heddle::test {
namespace {

using namespace std::chrono_literals;

Settings settings_of(const std::string& device, const std::string& path, const Overrides& overrides) {
  Settings settings = Settings::load();
  settings.set("provider", "verbs").set("verbs.device", device).set("verbs.path", path).set("log.level", "debug");
  for (const auto& [key, value] : overrides) settings.set(key, value);
  return settings;
}

/// Not those of the unmap monitor, which is started on first need and stays.
std::size_t open_descriptors() {
  std::size_t count = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code ignored;
    count += std::filesystem::read_symlink(entry, ignored) != "anon_inode:[userfaultfd]";
  }
  return count;
}

}  // namespace

Host::Host(const std::string& device, const std::string& path, const Overrides& overrides)
    : context(settings_of(device, path, overrides),
              [this](LogLevel, std::string_view message) { log.append(message).append("\n"); }),
      worker(context) {}

void drive(const std::vector<Host*>& hosts, const std::function<bool()>& done) {
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (!done()) {
    if (std::chrono::steady_clock::now() > deadline) FAIL("it never happened");
    std::size_t events = 0;
    for (Host* host : hosts) events += host->worker.progress();
    if (events == 0) std::this_thread::sleep_for(20us);
  }
}

Pair Pair::connected(Host& client, Host& server) {
  Pair pair(client, server);
  REQUIRE(pair.dial() == Code::ok);
  return pair;
}

Status Pair::dial() {
  if (!server.listener) {
    if (Status status = thrown_by([&] { server.listener = server.worker.listen("127.0.0.1:0"); }); !status.ok())
      return status;
  }
  auto dialled = client.worker.connect(server.listener->address());
  if (Status status = finish(dialled); !status.ok()) return status;
  auto accepted = server.listener->accept();
  REQUIRE(finish(accepted) == Code::ok);
  from = dialled.get();
  to = accepted.get();
  return {};
}

void Pair::check_messages(std::size_t longest) {
  for (const std::size_t size : {std::size_t{5000}, longest}) {
    Buffer out(size, 1);
    Buffer in(size);
    auto received = to.recv(any_tag, in.bytes());
    auto sent = from.send(0, out.bytes());
    CHECK(finish(received) == Code::ok);
    CHECK(finish(sent) == Code::ok);
    CHECK(in.fault(1) == "");
  }
}

Traffic::Traffic(Pair& pair)
    : pair_(pair),
      source_(registered_size, 1),
      fetched_(registered_size),
      target_(registered_size),
      region_(pair.server.worker.expose(target_.bytes(), Access::read_write)),
      key_(region_.key_for(pair.to)) {}

template <class T>
void Traffic::track(Operation<T> operation) {
  operation.then([this, &outcome = outcomes_.emplace_back()](const Status& status, const auto&...) {
    outcome.push_back(status);
    ++endings_;
  });
}

void Traffic::post(std::size_t rounds) {
  Endpoint& peer = pair_.from;
  for (std::size_t round = 0; round < rounds; ++round) {
    const std::size_t size = round % 4 == 3 ? registered_size : round % 4 * 1000 + 8;
    track(peer.send(0, source_.bytes().first(size)));
    track(peer.put(source_.bytes().first(size), key_));
    track(peer.get(fetched_.bytes().first(size), key_));
  }
  track(peer.recv(any_tag, {}));
  track(peer.flush());
}

std::vector<Status> Traffic::failures() const {
  std::vector<Status> failed;
  for (const std::vector<Status>& outcome : outcomes_) {
    REQUIRE(outcome.size() == 1);
    if (!outcome.front().ok()) failed.push_back(outcome.front());
  }
  return failed;
}

NoLeaks::NoLeaks() : descriptors_(open_descriptors()) {}

NoLeaks::~NoLeaks() {
  CHECK(open_descriptors() == descriptors_);
  CHECK(spy_.still_in_use == 0);
}

}  // namespace heddle::test
