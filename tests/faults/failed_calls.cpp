// A provider whose calls fail.
#include <algorithm>
#include <cstdlib>
#include <deque>
#include <map>
#include <thread>

#include "api/node.hpp"
#include "faults/footprint.hpp"
#include "support/buffer.hpp"

namespace heddle::test {
namespace {

const Mentions on_purpose{"failed on purpose"};

/// Holds for the transports that are opened next.
void ask_for(const std::string& words, std::uint64_t seed = 1) {
  ::setenv("HEDDLE_TEST_UNRULY", words.c_str(), 1);
  ::setenv("HEDDLE_TEST_SEED", std::to_string(seed).c_str(), 1);
}

struct UnrulyNode : Node {
  explicit UnrulyNode(const char* endpoint = "msg")
      : Node({{"provider", "unruly:tcp"}, {"plugin.path", HEDDLE_UNRULY_FOLDER}, {"ofi.endpoint", endpoint}}) {}

  /// Opens its transport, and leaves no connection.
  void warm_up() {
    Endpoint dialled = worker.connect(listener.address()).get();
    Endpoint accepted = listener.accept().get();
    REQUIRE(dialled.close().wait() == Code::ok);
    REQUIRE(accepted.closed().wait() == Code::ok);
  }
};

/// Runs `body` twice, since the first time fills caches that last, such as libfabric's.
void check_leaks_nothing(const std::function<void()>& body) {
  constexpr std::size_t heap_slack = 2048;
  body();
  const Footprint before = Footprint::now();
  body();
  Footprint after = Footprint::now();
  // The set-up thread may not have ended yet.
  for (int looks = 0; looks < 200 && after.heap_bytes > before.heap_bytes + heap_slack; ++looks) {
    std::this_thread::sleep_for(10ms);
    after = Footprint::now();
  }
  CHECK(after.descriptors == before.descriptors);
  CHECK(after.heap_bytes <= before.heap_bytes + heap_slack);
  CHECK(after.unruly.transports == 0);
  CHECK(after.unruly.connections == 0);
  CHECK(after.unruly.registrations == 0);
}

void fail_to_connect(const char* words, const char* call, Code code, bool at_listener) {
  UnrulyNode sound;
  UnrulyNode faulty;
  ask_for("");
  sound.warm_up();
  ask_for(words);
  UnrulyNode& listener = at_listener ? faulty : sound;
  const Status status = (at_listener ? sound : faulty).dial(listener).status();
  CHECK(status == (at_listener && code != Code::out_of_resources ? Code::provider_unavailable : code));
  CHECK(status == Mentions{call + std::string(" failed on purpose")});
  CHECK(status == Mentions{"unruly:tcp"});
  CHECK(status == Mentions{listener.listener.address()});
  sound.progress_until([&] {
    faulty.worker.progress();
    return unruly::census().connections == 0;
  });
  CHECK(listener.listener.accept().status() == Code::pending);
  sound.warm_up();
}

/// Operations of each protocol on one connection, any of whose calls may fail.
class Mixture {
 public:
  Mixture(UnrulyNode& node, Endpoint near, Endpoint far) : node_(node), near_(std::move(near)), far_(std::move(far)) {}

  /// Returns how the connection ended.
  Status run() {
    for (const std::size_t size : {0, 100, 9000, 40'000, 300'000}) {
      watch(near_.send(size, buffers_.emplace_back(size, size).bytes()));
      Buffer& in = buffers_.emplace_back(size);
      watch(far_.recv(size, in.bytes()), &in, size);
      put_and_get(size);
    }
    watch(near_.flush());
    node_.progress_until([&] { return std::ranges::count(endings_, 0) == 0; });
    Status outcome = near_.close().wait();
    for (Endpoint* end : {&near_, &far_}) check_status(end->closed().wait());
    CHECK(std::ranges::count(endings_, 1) == endings_.size());
    return outcome;
  }

 private:
  static void check_status(const Status& status) {
    if (!status.ok()) CHECK(status == on_purpose);
  }

  template <class T>
  void watch(Operation<T> operation, const Buffer* filled = nullptr, std::uint64_t seed = 0) {
    operation.then([&count = endings_.emplace_back(), filled, seed](const Status& status, auto...) {
      ++count;
      check_status(status);
      if (status.ok() && filled) CHECK(filled->fault(seed) == "");
    });
  }

  void put_and_get(std::size_t size) try {
    const auto expose = [&](Buffer& memory) {
      return regions_.emplace_back(node_.worker.expose(memory.bytes(), Access::read_write)).key_for(far_);
    };
    const Key source = expose(buffers_.emplace_back(size, size));
    const Key target = expose(buffers_.emplace_back(size));
    watch(near_.put(buffers_.emplace_back(size, size).bytes(), target));
    Buffer& back = buffers_.emplace_back(size);
    watch(near_.get(back.bytes(), source), &back, size);
  } catch (const Error& error) {
    CHECK(error.status() == Mentions{"cannot make a key"});
    check_status(error.status());
  }

  UnrulyNode& node_;
  Endpoint near_;
  Endpoint far_;
  std::deque<Buffer> buffers_;
  std::deque<Region> regions_;
  std::deque<int> endings_;
};

void fail_at_random(const char* endpoint, const char* words, std::uint64_t seed) {
  INFO(std::string(endpoint), ", HEDDLE_TEST_SEED=", seed, " HEDDLE_TEST_UNRULY=", std::string(words));
  ask_for(words, seed);
  UnrulyNode node(endpoint);
  std::map<bool, int> outcomes;
  for (int round = 0; round < 20 || outcomes.size() < 2; ++round) {
    REQUIRE_MESSAGE(round < 500, "some connections should fail, and some should not");
    auto connect = node.worker.connect(node.listener.address());
    if (connect.wait().ok()) {
      ++outcomes[Mixture(node, connect.result(), node.listener.accept().get()).run().ok()];
    } else {
      CHECK(connect.status() == on_purpose);
    }
  }
  node.progress_until([&] { return unruly::census().connections == 0; });
}

}  // namespace

TEST_CASE("a call that fails while connecting, on either side, is named to the dialler and leaves nothing behind") {
  struct Case {
    const char* words;
    const char* call;
    Code code;
  };
  for (const Case& each :
       {Case{"fail-open=1", "open", Code::provider_error},
        Case{"fail-register=1,register-local", "register_memory", Code::out_of_resources},
        Case{"fail-create=1", "create_connection", Code::out_of_resources},
        Case{"fail-connect=1", "connect", Code::provider_error}, Case{"fail-link=1", "the link", Code::peer_lost}}) {
    for (const bool at_listener : {false, true}) {
      INFO(std::string(each.words), std::string(at_listener ? " at the listener" : " at the dialler"));
      check_leaks_nothing([&] { fail_to_connect(each.words, each.call, each.code, at_listener); });
    }
  }
}

TEST_CASE("when calls fail at random, each operation ends once, with its bytes or the cause, and nothing leaks") {
  const char* const given = std::getenv("HEDDLE_TEST_FIRST_SEED");
  std::uint64_t seed = given ? std::strtoull(given, nullptr, 10) : 1;
  for (const char* endpoint : {"msg", "rdm"}) {
    check_leaks_nothing([&] {
      fail_at_random(endpoint, "delay,full,fail-post=40,fail-register=6,fail-open=2,fail-create=9", seed++);
      fail_at_random(endpoint, "register-local,no-cheap-registration,fail-post=90,fail-register=6,fail-connect=9",
                     seed++);
    });
  }
}

}  // namespace heddle::test
