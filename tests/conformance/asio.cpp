// A worker inside a Boost.Asio loop.
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <thread>

#include "conformance/side.hpp"

namespace heddle::test {
namespace {

namespace asio = boost::asio;

class Driver {
 public:
  Driver(asio::io_context& loop, Worker& worker) : worker_(worker), readable_(loop, ::dup(worker.descriptor())) {
    turn();
  }

 private:
  void turn() {
    worker_.progress();
    if (!worker_.arm()) return asio::post(readable_.get_executor(), [this] { turn(); });
    readable_.async_wait(asio::posix::stream_descriptor::wait_read, [this](boost::system::error_code error) {
      if (!error) turn();
    });
  }

  Worker& worker_;
  asio::posix::stream_descriptor readable_;
};

Task<> echo(Listener& listener, std::size_t size) {
  Endpoint client = co_await listener.accept();
  Buffer buffer(size);
  for (;;) {
    auto receive = client.recv(any_tag, buffer.bytes());
    const Status outcome = co_await receive.outcome();
    if (outcome == Code::closed) co_return;
    co_await client.send(receive.result().tag + 1, buffer.bytes().first(receive.result().length));
  }
}

Task<> ask_all(Worker& worker, std::string address, std::size_t largest, unsigned& answers) {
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

}  // namespace

TEST_CASE(
    "threads: coroutines converse inside a Boost.Asio loop, and its timers and other threads can use the worker") {
  run_both([](Side& side) {
    asio::io_context loop;
    const Driver driver(loop, *side.worker);
    unsigned answers = 0;
    const Operation<> task =
        start(*side.worker, side.is_server ? echo(side.listener, 1'000'000)
                                           : ask_all(*side.worker, side.address, 1'000'000, answers));
    while (!task.ready()) loop.run_one();
    CHECK(task.status() == Code::ok);
    CHECK(answers == (side.is_server ? 0 : 7));

    // Both workers are asleep by the time that each of these posts.
    unsigned arrivals = 0;
    for (const Tag tag : {1, 2})
      side.peer.recv(tag, {}).then([&](const Status& status, Received) { arrivals += status.ok(); });
    asio::steady_timer timer(loop, 50ms);
    unsigned departures = 0;
    const auto send = [&](Tag tag) {
      side.peer.send(tag, {}).then([&](const Status& status) { departures += status.ok(); });
    };
    timer.async_wait([&](boost::system::error_code) { send(1); });
    const std::jthread other([&, mailbox = side.worker->mailbox()] {
      std::this_thread::sleep_for(150ms);
      CHECK(mailbox.post([&] { send(2); }) == Code::ok);
    });
    while (arrivals < 2 || departures < 2) loop.run_one();
  });
}

}  // namespace heddle::test
