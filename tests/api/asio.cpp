// A worker inside a Boost.Asio loop.
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include "api/node.hpp"
#include "support/buffer.hpp"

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

}  // namespace

TEST_CASE("two workers share a Boost.Asio loop with its timers, whose handlers post to them") {
  Node server;
  Node client;
  asio::io_context loop;
  const Driver first(loop, server.worker);
  const Driver second(loop, client.worker);
  asio::steady_timer timer(loop);
  Buffer out(1'000'000, 1);
  Buffer in(1'000'000);
  Endpoint dialled;
  Endpoint accepted;
  Status closed(Code::pending);

  // By the time that the timer expires, both workers are asleep.
  const auto send_and_close = [&](boost::system::error_code) {
    dialled.send(1, out.bytes()).detach();
    dialled.close().then([&](const Status& status) {
      closed = status;
      loop.stop();
    });
  };
  server.listener.accept().then([&](const Status&, Endpoint endpoint) {
    accepted = std::move(endpoint);
    accepted.recv(1, in.bytes()).detach();
  });
  client.worker.connect(server.listener.address()).then([&](const Status&, Endpoint endpoint) {
    dialled = std::move(endpoint);
    timer.expires_after(100ms);
    timer.async_wait(send_and_close);
  });
  loop.run_for(30s);
  CHECK(closed == Code::ok);
  CHECK(in.fault(1) == "");
}

}  // namespace heddle::test
