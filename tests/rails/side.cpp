#include "rails/side.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>

#include "support/buffer.hpp"
#include "support/processes.hpp"

namespace heddle::test {

using namespace std::chrono_literals;

BondSide::BondSide(int its_number, int socket, const Settings& settings)
    : number(its_number),
      line(socket),
      context(settings, [this](LogLevel, std::string_view text) { log.append(text).append("\n"); }),
      worker(context) {}

void BondSide::connect(const std::string& host) {
  std::array<char, 128> address{};
  if (is_dialler()) {
    REQUIRE(::recv(line, address.data(), address.size(), MSG_WAITALL) == std::ssize(address));
    peer = worker.connect(address.data()).get();
  } else {
    Listener listener = worker.listen(host + ":0");
    listener.address().copy(address.data(), address.size() - 1);
    REQUIRE(::send(line, address.data(), address.size(), MSG_NOSIGNAL) == std::ssize(address));
    peer = listener.accept().get();
  }
}

void BondSide::meet(bool is_busy) {
  char token = 0;
  REQUIRE(::send(line, &token, 1, MSG_NOSIGNAL) == 1);
  for (pollfd news{.fd = line, .events = POLLIN}; !is_busy && ::poll(&news, 1, 0) == 0; watch()) worker.wait_for(1ms);
  REQUIRE(::recv(line, &token, 1, 0) == 1);
}

void BondSide::until(const std::function<bool()>& is_so, const char* what) {
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  for (; !is_so(); watch()) {
    if (std::chrono::steady_clock::now() > deadline)
      FAIL("side ", number, " waited in vain for ", std::string(what), "\n", log);
    worker.wait_for(1ms);
  }
}

std::size_t BondSide::rails() const {
  const std::vector<Detail>& details = peer.info().details;
  return std::stoul(std::ranges::find(details, "rails", &Detail::name)->value);
}

std::size_t BondSide::lanes() const {
  std::size_t count = 0;
  for (const RailInfo& rail : peer.rails()) count += rail.lanes;
  return count;
}

void BondSide::open_lanes(std::size_t count) {
  constexpr Tag tag = 0xffff;
  Buffer large(200'000, 1);
  if (is_dialler()) {
    const auto send = [&](Bytes bytes) { return peer.send(tag, bytes).wait().ok(); };
    until([&] { return !send(large.bytes()) || lanes() >= count; }, "lanes");
    REQUIRE(send({}));
  } else {
    while (peer.recv(tag, large.bytes()).get().length != 0) {
    }
    until([&] { return lanes() >= count; }, "lanes");
  }
  meet();
}

void BondSide::close() {
  meet();
  CHECK(peer.close().wait() == Code::ok);
}

void run_pair(const PairOptions& options, const std::function<void(BondSide&)>& body) {
  const auto run = [&](int number, int line) {
    if (options.prepare) options.prepare(number);
    BondSide side(number, line, options.settings.at(number));
    side.connect(options.host);
    body(side);
  };
  CHECK(run_processes([&](int line) { run(0, line); }, [&](int line) { run(1, line); }) == "");
}

}  // namespace heddle::test
