// Work from other threads, and what wakes a worker's descriptor.
#include <poll.h>

#include <array>
#include <thread>
#include <vector>

#include "api/node.hpp"

namespace heddle::test {
namespace {

bool is_readable(Worker& worker, std::chrono::milliseconds within = 0ms) {
  pollfd wait{.fd = worker.descriptor(), .events = POLLIN};
  return ::poll(&wait, 1, static_cast<int>(within.count())) == 1;
}

void fall_asleep(Node& node) {
  (void)node.worker.descriptor();
  node.progress_until([&] { return node.worker.arm() && !is_readable(node.worker, 20ms); });
}

}  // namespace

TEST_CASE("jobs from four threads each run once and in order, on a worker that sleeps whenever it can") {
  constexpr unsigned each = 20'000;
  Node node({{"worker.mailbox", "8"}});
  (void)node.worker.descriptor();
  std::array<unsigned, 4> next{};
  unsigned ran = 0;
  unsigned out_of_order = 0;
  std::vector<std::jthread> threads;
  threads.reserve(next.size());
  for (unsigned& own : next) {
    threads.emplace_back([&, mailbox = node.worker.mailbox()](const std::stop_token& stop) {
      for (unsigned number = 0; number < each; ++number) {
        const auto job = [&, number] {
          if (own++ != number) ++out_of_order;
          ++ran;
        };
        while (mailbox.post(job) == Code::full && !stop.stop_requested()) std::this_thread::yield();
      }
    });
  }
  while (ran < next.size() * each) {
    if (node.worker.arm()) REQUIRE_MESSAGE(is_readable(node.worker, 30s), "a wake-up was lost");
    node.worker.progress();
  }
  CHECK(out_of_order == 0);
  CHECK(next == std::array{each, each, each, each});
}

TEST_CASE("a job wakes a wait, and may use the worker but not wait itself") {
  Loop loop;
  Code nested = Code::ok;
  auto receive = loop.far.recv(1, {});
  const std::jthread other([&, mailbox = loop.worker.mailbox()] {
    std::this_thread::sleep_for(50ms);
    (void)mailbox.post([&] {
      nested = receive.wait().code();
      loop.near.send(1, {}).detach();
    });
  });
  CHECK(receive.wait() == Code::ok);
  CHECK(nested == Code::would_deadlock);
}

TEST_CASE("a full mailbox leaves a job with its caller, and a destroyed worker drops those that wait") {
  const auto token = std::make_shared<int>(0);
  const auto make_job = [&] { return [held = std::make_unique<std::shared_ptr<int>>(token)] { ++**held; }; };
  Mailbox mailbox;
  CHECK(mailbox.post([] {}) == Code::invalid_argument);
  {
    Node node({{"worker.mailbox", "2"}});
    mailbox = node.worker.mailbox();
    CHECK(mailbox.post([] { throw std::runtime_error("a job's own fault"); }) == Code::ok);
    CHECK(mailbox.post(make_job()) == Code::ok);
    auto refused = make_job();
    CHECK(mailbox.post(std::move(refused)) == Code::full);
    CHECK(node.worker.progress(1) == 1);
    CHECK(node.log == Mentions{"a job's own fault"});
    CHECK(*token == 0);
    CHECK(mailbox.post(std::move(refused)) == Code::ok);  // NOLINT(bugprone-use-after-move): it was refused
    CHECK(node.worker.progress() == 2);
    CHECK(*token == 2);
    CHECK(mailbox.post(make_job()) == Code::ok);
  }
  CHECK(mailbox.post(make_job()) == Code::cancelled);
  CHECK(*token == 2);
  CHECK(token.use_count() == 1);
}

TEST_CASE("a job may destroy its worker, and one that posts itself again cannot starve the rest") {
  const Context context(Node::settings_with({}));
  auto worker = std::make_unique<Worker>(context);
  const Mailbox mailbox = worker->mailbox();
  unsigned runs = 0;
  std::function<void()> again = [&] {
    ++runs;
    CHECK(mailbox.post(again) == Code::ok);
  };
  CHECK(mailbox.post(again) == Code::ok);
  worker->progress();
  CHECK(runs == 1);
  CHECK(mailbox.post([&] { worker.reset(); }) == Code::ok);
  CHECK(mailbox.post([&] { runs = 100; }) == Code::ok);
  worker->progress();
  CHECK(!worker);
  CHECK(runs == 2);
}

TEST_CASE("progress runs no more callbacks than it is allowed, oldest first, and arm knows of the rest") {
  Loop loop;
  (void)loop.worker.descriptor();
  std::vector<int> order;
  for (int i = 0; i < 5; ++i) loop.near.writable().then([&, i](const Status&) { order.push_back(i); });
  loop.worker.progress(2);
  CHECK(order == std::vector{0, 1});
  CHECK(!loop.worker.arm());
  loop.worker.progress(0);
  loop.worker.progress();
  CHECK(order == std::vector{0, 1, 2, 3, 4});
}

TEST_CASE("using an armed worker from its own thread makes its descriptor readable") {
  Loop loop;
  Operation<Received> receive = loop.far.recv(7, {});
  Operation<Received> other = loop.far.recv(8, {});
  other.cancel();
  const std::array<std::function<void()>, 5> uses{
      [&] { loop.near.writable().then([](const Status&) {}); },
      [&] { other.then([](const Status&, Received) {}); },
      [&] { (void)loop.near.flush().wait_for(0ns); },
      [&] { (void)receive.wait_for(5ms); },
      [&] { loop.near.abort(); },
  };
  for (const auto& use : uses) {
    CAPTURE(&use - uses.data());
    fall_asleep(loop);
    use();
    CHECK(is_readable(loop.worker));
  }
}

}  // namespace heddle::test
