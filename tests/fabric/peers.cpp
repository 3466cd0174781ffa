// Connecting at first use, and peers that fail.
#include <sys/socket.h>

#include "rig.hpp"
#include "support/processes.hpp"

namespace heddle::test {

TEST_CASE("a directed receive that is posted before its peer connects takes only that peer's message") {
  const std::string one = "one", two = "two";
  std::string directed = "   ", open = directed;
  Job job(3);
  job[0].receive(2, 1, directed);
  job[0].receive(FI_ADDR_UNSPEC, 1, open);
  job[1].send(0, 1, one);
  CHECK(job.next(0).op_context == &open);
  job[2].send(0, 1, two);
  CHECK(job.next(0).op_context == &directed);
  CHECK((open == one && directed == two));
}

TEST_CASE("endpoints that all first send to each other and themselves at once get every message, in order") {
  constexpr std::size_t size = 5;
  constexpr std::size_t each = 2;
  std::vector<std::string> texts(size * size * each), rooms(texts.size(), std::string(20, ' '));
  Job job(size);
  const auto from = [](std::size_t place) { return place / each / size; };
  const auto to = [](std::size_t place) { return place / each % size; };
  for (std::size_t place = 0; place < texts.size(); ++place)
    job[from(place)].send(to(place), 1, texts[place] = text_of(20, place));
  SUBCASE("with receives that come before the connections") {}
  SUBCASE("with receives that come after") {
    for (std::size_t rank = 0; rank < size; ++rank) job.until([&] { return job[rank].seen.size() == size * each; });
  }
  for (std::size_t place = 0; place < texts.size(); ++place) job[to(place)].receive(from(place), 1, rooms[place]);
  for (std::size_t count = 0; count < 2 * texts.size(); ++count) REQUIRE(job.next(count % size).err == 0);
  CHECK(rooms == texts);
}

TEST_CASE("an endpoint may send itself a long message") {
  const std::string text = text_of(1 << 20);
  std::string room(text.size(), ' ');
  Job job(1);
  job[0].receive(0, 1, room);
  job[0].send(0, 1, text);
  CHECK(job.next(0).err == 0);
  CHECK(job.next(0).err == 0);
  CHECK((room == text));
}

TEST_CASE("what a peer sent before it closed can be received, and further receives from it fail") {
  const std::string text = "text";
  std::string room = "    ";
  Job job;
  job[0].send(1, 1, text);
  REQUIRE(job.next(0).err == 0);
  job[0].endpoint.reset();
  job[1].receive(0, 1, room);
  CHECK(job.next(1).err == 0);
  CHECK(room == text);
  job[1].receive(0, 1, room);
  CHECK(job.next(1).err != 0);
}

TEST_CASE("an address with a wrong secret gives error completions, and the right one still works") {
  const std::string text = "text";
  std::string room = "    ";
  Job job;
  Address wrong = job[1].address();
  wrong.back() ^= 1;
  const fi_addr_t stranger = job.insert(wrong);
  job[1].receive(FI_ADDR_UNSPEC, 1, room);
  for (int attempt = 0; attempt < 2; ++attempt) {
    job[0].send(stranger, 1, text);
    const Completion entry = job.next(0);
    CHECK((entry.err != 0 && entry.op_context == &text));
  }
  job.pass_marker(0, 1);
  CHECK(room == "    ");
}

TEST_CASE("a killed peer fails the sends and directed receives that wait for it, and later ones") {
  bool connects = true;
  SUBCASE("once connected") {}
  SUBCASE("before it has answered") { connects = false; }
  const auto victim = [&](int line) {
    Job job(1);
    std::string room = " ";
    const Address address = job[0].address();
    REQUIRE(::send(line, address.data(), address.size(), 0) == std::ssize(address));
    job[0].receive(FI_ADDR_UNSPEC, 0, room);
    if (connects) CHECK(job.next(0).err == 0);
    REQUIRE(::recv(line, room.data(), 1, 0) == 1);
    die();
  };
  const auto survivor = [&](int line) {
    const std::string hello = "h", text(8 << 20, '-');
    std::string room = " ";
    Job job(1);
    Address address{};
    REQUIRE(::recv(line, address.data(), address.size(), MSG_WAITALL) == std::ssize(address));
    const fi_addr_t peer = job.insert(address);
    if (connects) {
      job[0].send(peer, 0, hello);
      REQUIRE(job.next(0).err == 0);
    }
    for (const bool is_alive : {true, false}) {
      job[0].send(peer, 1, text);
      job[0].receive(peer, 1, room);
      if (is_alive) REQUIRE(::send(line, "!", 1, 0) == 1);
      const Completion first = job.next(0), second = job.next(0);
      CHECK((first.err != 0 && second.err != 0));
      CHECK((first.op_context == &room ? second : first).op_context == &text);
      CHECK((first.op_context == &room || second.op_context == &room));
    }
  };
  CHECK(run_processes(victim, survivor) == "");
}

}  // namespace heddle::test
