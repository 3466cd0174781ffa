// Set-up that blocks holds up no progress. The meddler stands for the provider in HEDDLE_TEST_INNER.
#include <dlfcn.h>
#include <netdb.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <optional>

#include "api/meddler.hpp"
#include "api/node.hpp"
#include "support/gate.hpp"

namespace heddle::test {
namespace {

Gate name_server;
Gate device;

#if defined(__SANITIZE_THREAD__)
constexpr bool child_may_start_threads = false;
#elif defined(__has_feature)
constexpr bool child_may_start_threads = !__has_feature(thread_sanitizer);
#else
constexpr bool child_may_start_threads = true;
#endif

int setup_threads() {
  int count = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::getline(std::ifstream(task.path() / "comm"), name);
    count += name == "heddle-setup" ? 1 : 0;
  }
  return count;
}

/// By default it dials over shm, and has not yet used the meddler.
struct Host : Node {
  explicit Host(const char* providers = "shm,meddler")
      : Node({{"provider", providers}, {"plugin.path", HEDDLE_MEDDLER_FOLDER}}) {}

  std::string named(const std::string& name) const { return name + ":" + std::to_string(listener.port()); }
  bool still_serves() {
    Endpoint near = worker.connect(listener.address()).get();
    return near.send(1, {}).wait().ok() && listener.accept().get().recv(1, {}).wait().ok();
  }
};

struct Rig {
  Rig() = default;
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;
  ~Rig() {
    name_server.open();
    device.open();
    for (int i = 0; i < 60'000 && setup_threads() != 0; ++i) std::this_thread::sleep_for(1ms);
    CHECK(setup_threads() == 0);
    heddle_test_meddling() = {};
  }

  template <class Done>
  void run_until(Done done) {
    server.progress_until([&] { return client.worker.progress(), done(); });
  }

  Host server;
  Host client{"meddler"};
};

}  // namespace

TEST_CASE_FIXTURE(Rig, "a listener serves its peers while it lists and opens a provider, once, for newcomers") {
  const Endpoint warm = client.worker.connect(client.listener.address()).get();
  for (const auto hook : {&Meddling::before_listing, &Meddling::before_opening}) {
    Host fresh;
    device.close();
    heddle_test_meddling() = {};
    heddle_test_meddling().*hook = [] { device.pass(); };
    std::array dials{client.worker.connect(fresh.listener.address()), client.worker.connect(fresh.listener.address())};
    run_until([&] { return fresh.worker.progress(), device.arrivals() != 0; });
    CHECK(fresh.still_serves());
    REQUIRE(device.is_holding());
    run_until([] { return setup_threads() == 1; });
    device.open();
    run_until([&] { return fresh.worker.progress(), dials[0].ready() && dials[1].ready(); });
    for (const auto& dial : dials) CHECK(dial.status() == Code::ok);
    CHECK(device.arrivals() == 1);
  }
}

TEST_CASE_FIXTURE(Rig, "a connect that waits for a device can time out or be cancelled, and its worker destroyed") {
  device.close();
  heddle_test_meddling().before_opening = [] { device.pass(); };
  std::optional<Worker> worker(std::in_place, client.context);
  auto first = worker->connect(server.listener.address());
  run_until([&] { return worker->progress(), device.arrivals() != 0; });
  const Status late = worker->connect(server.listener.address(), {.timeout = 300ms}).wait();
  CHECK(late == Code::timed_out);
  CHECK(late == Mentions{"while opening meddler"});
  first.cancel();
  CHECK(first.status() == Code::cancelled);
  const std::jthread opener([] { std::this_thread::sleep_for(50ms), device.open(); });
  worker.reset();
  CHECK(!device.is_holding());
}

TEST_CASE_FIXTURE(Rig, "a slow name holds up neither its worker nor connections that need no set-up") {
  name_server.close();
  std::array dials{server.worker.connect(server.named("slow.test")), server.worker.connect(server.named("slow.test"))};
  auto cancelled = server.worker.connect(server.named("other.test"));
  run_until([] { return name_server.arrivals() != 0; });
  cancelled.cancel();
  CHECK(server.still_serves());
  CHECK(server.worker.connect(server.named("slow.test"), {.timeout = 20ms}).wait() == Mentions{"looking up slow.test"});
  REQUIRE(name_server.is_holding());
  name_server.open();
  for (auto& dial : dials) CHECK(dial.wait() == Code::ok);
  CHECK(server.worker.connect(server.named("unknown.test")).wait() == Mentions{"no known host"});
  CHECK(server.worker.connect(server.named("unanswered.test")).wait() == Code::unavailable);
  CHECK(name_server.arrivals() == 3);
}

TEST_CASE_FIXTURE(Rig, "a worker may go during its lookup, and a device that waited goes before further lookups") {
  name_server.close();
  std::optional<Worker> worker(std::in_place, server.context);
  auto orphan = worker->connect(server.named("slow.test"));
  run_until([] { return name_server.arrivals() != 0; });
  worker.reset();
  CHECK(orphan.status() == Code::cancelled);
  REQUIRE(name_server.is_holding());

  std::atomic<int> lookups_before_device = 0;
  heddle_test_meddling().before_routing = heddle_test_meddling().before_opening = [&] {
    if (lookups_before_device == 0) lookups_before_device = name_server.arrivals();
  };
  auto by_name = client.worker.connect(client.named("next.test"));
  auto by_number = client.worker.connect(client.listener.address());
  CHECK(client.worker.connect(client.listener.address(), {.timeout = 300ms}).wait() == Mentions{"behind a slow name"});
  name_server.open();
  CHECK(by_number.wait() == Code::ok);
  CHECK(by_name.wait() == Code::ok);
  CHECK(lookups_before_device == 1);
}

TEST_CASE_FIXTURE(Rig, "a worker that makes no progress keeps the thread from no other") {
  name_server.close();
  auto first = server.worker.connect(server.named("slow.test"));
  run_until([] { return name_server.arrivals() != 0; });
  Host stalled;
  auto second = stalled.worker.connect(stalled.named("second.test"));
  auto third = server.worker.connect(server.named("third.test"));
  name_server.open();
  CHECK(third.wait() == Code::ok);
  CHECK(second.wait() == Code::ok);
}

TEST_CASE_FIXTURE(Rig, "a step takes no signals, has its own worker's surroundings, and logs on that worker's thread") {
  // Like a network namespace, it is the thread's own and is inherited. But setting it needs no privilege.
  static constexpr int timer_slack = 77'000;
  std::atomic<bool> is_as_promised = false;
  heddle_test_meddling().before_opening = [&] {
    sigset_t blocked;
    ::pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    is_as_promised = ::sigismember(&blocked, SIGTERM) == 1 && ::prctl(PR_GET_TIMERSLACK) == timer_slack;
  };
  name_server.close();
  auto earlier = server.worker.connect(server.named("slow.test"));
  run_until([] { return name_server.arrivals() != 0; });
  std::jthread([&] {
    ::prctl(PR_SET_TIMERSLACK, timer_slack);
    std::string log;
    const auto note = [&, own = std::this_thread::get_id()](LogLevel, std::string_view line) {
      CHECK(std::this_thread::get_id() == own);
      log += line;
    };
    Worker worker(Context(Settings(client.context.settings()).set("log.level", "info"), note));
    const Listener listener = worker.listen("127.0.0.1:0");
    auto dial = worker.connect(listener.address());
    CHECK(dial.wait_for(50ms) == Code::pending);
    name_server.open();
    CHECK(dial.wait() == Code::ok);

    log.clear();
    Worker automatic(Context(Settings().set("log.level", "info"), note));
    const Listener second = automatic.listen("127.0.0.1:0");
    CHECK(automatic.connect(second.address()).wait() == Code::ok);
    CHECK(log == Mentions{"loading the plugin"});
  }).join();
  CHECK(is_as_promised);
}

TEST_CASE_FIXTURE(Rig, "a fork waits for the running step, and the child has a thread of its own" *
                           doctest::skip(!child_may_start_threads)) {
  device.close();
  heddle_test_meddling().before_opening = [] { device.pass(); };
  const auto start = std::chrono::steady_clock::now();
  auto dial = client.worker.connect(client.listener.address());
  auto queued = client.worker.connect(client.named("next.test"));
  run_until([] { return device.arrivals() != 0; });
  const std::jthread opener([] { std::this_thread::sleep_for(50ms), device.open(); });
  const pid_t child = ::fork();
  if (child == 0) {
    const bool has_waited = !device.is_holding() || std::chrono::steady_clock::now() - start > 2s;
    Host own("shm");
    ::_exit(has_waited && own.worker.connect(own.named("child.test")).wait().ok() ? 0 : 1);
  }
  int status = -1;
  REQUIRE(::waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  CHECK(dial.wait() == Code::ok);
  CHECK(queued.wait() == Code::ok);
}

TEST_CASE_FIXTURE(Rig, "a process that can start no thread still connects, and is warned") {
  pthread_attr_t usual;
  pthread_attr_t impossible;
  REQUIRE(::pthread_getattr_default_np(&usual) == 0);
  REQUIRE(::pthread_getattr_default_np(&impossible) == 0);
  ::pthread_attr_setstacksize(&impossible, std::size_t{1} << 60);
  ::pthread_setattr_default_np(&impossible);
  CHECK(server.worker.connect(server.named("any.test")).wait() == Code::ok);
  ::pthread_setattr_default_np(&usual);
  CHECK(server.log == Mentions{"cannot start a thread"});
  ::pthread_attr_destroy(&usual);
  ::pthread_attr_destroy(&impossible);
}

}  // namespace heddle::test

/// Every name but two is this host, and no name server is asked.
extern "C" [[gnu::visibility("default")]] int getaddrinfo(const char* name, const char* service, const addrinfo* hints,
                                                          addrinfo** found) {
  static const auto real = reinterpret_cast<decltype(&getaddrinfo)>(::dlsym(RTLD_NEXT, "getaddrinfo"));
  if (!name || !std::string_view(name).ends_with(".test") || (hints->ai_flags & AI_NUMERICHOST) != 0)
    return real(name, service, hints, found);
  heddle::test::name_server.pass();
  if (std::string_view(name) == "unanswered.test") return EAI_AGAIN;
  return std::string_view(name) == "unknown.test" ? EAI_NONAME : real("127.0.0.1", service, hints, found);
}
