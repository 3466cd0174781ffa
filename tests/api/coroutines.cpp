// co_await, from a coroutine type that knows nothing of Heddle.
#include <coroutine>

#include "api/node.hpp"
#include "support/buffer.hpp"

namespace heddle::test {
namespace {

/// Starts at once, and owns its frame.
class Routine {
 public:
  struct promise_type {  // NOLINT(readability-identifier-naming): the language's name
    Routine get_return_object() { return Routine(std::coroutine_handle<promise_type>::from_promise(*this)); }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {
      thrown = thrown_by([] { throw; });
    }

    Status thrown;
  };

  Routine(Routine&& other) noexcept : frame_(std::exchange(other.frame_, {})) {}
  ~Routine() {
    if (frame_) frame_.destroy();
  }

  [[nodiscard]] bool done() const { return frame_.done(); }
  [[nodiscard]] Status thrown() const { return frame_.promise().thrown; }

 private:
  explicit Routine(std::coroutine_handle<promise_type> frame) : frame_(frame) {}

  std::coroutine_handle<promise_type> frame_;
};

Routine echo(Listener& listener, std::size_t size) {
  Endpoint client = co_await listener.accept();
  Buffer buffer(size);
  for (;;) {
    auto receive = client.recv(any_tag, buffer.bytes());
    const Status outcome = co_await receive.outcome();
    if (outcome == Code::closed) co_return;
    co_await client.send(receive.result().tag + 1, buffer.bytes().first(receive.result().length));
  }
}

Routine ask_all(Worker& worker, std::string address, std::size_t largest, unsigned& answers) {
  Endpoint server = co_await worker.connect(address);
  for (std::size_t size = 1; size <= largest; size *= 10) {
    Buffer out(size, size);
    Buffer in(size);
    co_await server.send(size, out.bytes());
    const Received got = co_await server.recv(any_tag, in.bytes());
    if (got.tag == size + 1 && in.fault(size).empty()) ++answers;
  }
  co_await server.close();
}

Routine receive_one(Endpoint from, Tag tag, bool& resumed) {
  co_await from.recv(tag, {});
  resumed = true;
}

}  // namespace

TEST_CASE("coroutines connect, exchange messages of every protocol and close, on one worker") {
  Node node;
  unsigned answers = 0;
  const Routine server = echo(node.listener, 1'000'000);
  const Routine client = ask_all(node.worker, node.listener.address(), 1'000'000, answers);
  node.progress_until([&] { return server.done() && client.done(); });
  CHECK(answers == 7);
  CHECK(server.thrown() == Code::ok);
  CHECK(client.thrown() == Code::ok);
}

TEST_CASE("co_await throws a failure, but only inside progress") {
  Loop loop;
  bool resumed = false;
  const Routine routine = receive_one(loop.far, 1, resumed);
  loop.far.abort();
  CHECK(!routine.done());
  loop.progress_until([&] { return routine.done(); });
  CHECK(routine.thrown() == Code::aborted);
  CHECK(receive_one(loop.far, 1, resumed).thrown() == Code::aborted);
  CHECK(receive_one({}, 1, resumed).thrown() == Code::invalid_argument);
  CHECK(!resumed);
}

TEST_CASE("destroying a waiting coroutine withdraws its operation, and it is never resumed") {
  Loop loop;
  bool resumed = false;
  receive_one(loop.far, 1, resumed);
  CHECK(loop.near.send(1, {}).wait() == Code::ok);
  CHECK(loop.far.recv(1, {}).wait() == Code::ok);
  {
    const Routine about_to_resume = receive_one(loop.far, 2, resumed);
    loop.far.abort();
  }
  CHECK(loop.near.closed().wait() == Code::peer_lost);
  CHECK(!resumed);
}

TEST_CASE("a coroutine that outlives its worker is not resumed, and can be destroyed") {
  bool resumed = false;
  auto loop = std::make_unique<Loop>();
  const Routine routine = receive_one(loop->far, 1, resumed);
  loop.reset();
  CHECK(!routine.done());
}

}  // namespace heddle::test
