// The ways to send and to receive.
#include <chrono>

#include "rig.hpp"

namespace heddle::test {

TEST_CASE("a tagged message goes to the receive whose tag matches, but for the ignored bits") {
  for (const std::size_t size : {0, 8, 5000, 1 << 20}) {
    CAPTURE(size);
    const std::string text = text_of(size);
    std::string other(size, ' '), room(size, ' ');
    Job job;
    job[1].receive(FI_ADDR_UNSPEC, 0x200, other, 0xff);
    job[1].receive(FI_ADDR_UNSPEC, 0x100, room, 0xff);
    job[0].send(1, 0x142, text);
    const Completion sent = job.next(0), received = job.next(1);
    CHECK((sent.err == 0 && sent.op_context == &text && sent.flags == (FI_SEND | FI_TAGGED)));
    CHECK((received.err == 0 && received.op_context == &room && received.flags == (FI_RECV | FI_TAGGED)));
    CHECK((received.tag == 0x142 && received.len == size && room == text));
  }
}

TEST_CASE("plain and tagged messages never match each other, and both carry CQ data") {
  std::string plain(5, ' '), tagged(6, ' ');
  Job job;
  job[1].receive(FI_ADDR_UNSPEC, 0, tagged, ~std::uint64_t{0});
  REQUIRE(fi_recv(job.endpoint(1), plain.data(), plain.size(), nullptr, FI_ADDR_UNSPEC, &plain) == 0);
  REQUIRE(fi_senddata(job.endpoint(0), "plain", 5, nullptr, 0xfedcba98, 1, nullptr) == 0);
  REQUIRE(fi_tsenddata(job.endpoint(0), "tagged", 6, nullptr, 0, 1, 7, nullptr) == 0);
  const Completion first = job.next(1), second = job.next(1);
  CHECK((plain == "plain" && first.data == 0xfedcba98 && first.flags == (FI_RECV | FI_MSG | FI_REMOTE_CQ_DATA)));
  CHECK((tagged == "tagged" && second.data == 0 && second.flags == (FI_RECV | FI_TAGGED | FI_REMOTE_CQ_DATA)));
}

TEST_CASE("vectors may be cut differently at the two ends, and need not outlive their call") {
  for (const std::size_t size : {30, 300'000}) {
    std::string text = text_of(size), room(size, ' ');
    std::array<iovec, 3> from{{{text.data(), 7}, {nullptr, 0}, {&text[7], size - 7}}};
    std::array<iovec, 2> to{{{room.data(), size - 3}, {&room[size - 3], 3}}};
    Job job;
    REQUIRE(fi_tsendv(job.endpoint(0), from.data(), nullptr, from.size(), 1, 1, nullptr) == 0);
    REQUIRE(fi_trecvv(job.endpoint(1), to.data(), nullptr, to.size(), 0, 1, 0, nullptr) == 0);
    from = {};
    to = {};
    CHECK(job.next(1).len == size);
    CHECK((room == text));
  }
}

TEST_CASE("injects keep their order before the connection and under back-pressure, and give no completions") {
  constexpr std::size_t most = 200'000;
  const std::string first = "first";
  std::string text(512, '-'), room = text;
  Job job;
  std::size_t count = 0;
  const auto inject = [&] {
    const std::string number = std::to_string(count);
    const ssize_t result = fi_tinject(job.endpoint(0), text.replace(0, number.size(), number).data(), 512, 1, 1);
    text.assign(512, '-');
    count += result == 0 ? 1 : 0;
    return result;
  };
  job[0].send(1, 1, first);
  job.retry(inject);
  // The receiver makes no progress now.
  while (count < most && inject() == 0) continue;
  REQUIRE(count < most);
  const std::size_t total = count + 100;
  job[1].receive(0, 1, room);
  CHECK(job.next(1).len == first.size());
  for (std::size_t place = 0; place < total; ++place) {
    job[1].receive(0, 1, room);
    job.until([&] {
      if (count < total) inject();
      return !job[1].seen.empty();
    });
    REQUIRE(job.next(1).len == 512);
    REQUIRE(room.starts_with(std::to_string(place) + '-'));
  }
  CHECK(job.next(0).op_context == &first);
  CHECK(job[0].seen.empty());
}

TEST_CASE("injects arrive though their sender makes no more progress") {
  std::string room = " ";
  Job job;
  job.pass_marker(0, 1);
  for (const char letter : {'a', 'b', 'c'}) job.retry([&] { return fi_tinject(job.endpoint(0), &letter, 1, 1, 1); });
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(patience_ms);
  for (const char letter : {'a', 'b', 'c'}) {
    job[1].receive(0, 1, room);
    for (job[1].seen.clear(); job[1].seen.empty() && std::chrono::steady_clock::now() < deadline;) job[1].poll();
    CHECK(room[0] == letter);
  }
}

TEST_CASE("an inject that is longer than the offer allows is refused, connected or not") {
  const std::string text(offer_for(*usual_hints())->tx_attr->inject_size + 1, '-');
  Job job;
  CHECK(fi_tinject(job.endpoint(0), text.data(), text.size(), 1, 1) == -FI_EMSGSIZE);
  job.pass_marker(0, 1);
  CHECK(fi_tinject(job.endpoint(0), text.data(), text.size(), 1, 1) == -FI_EMSGSIZE);
}

TEST_CASE("100 sends of 64 KiB may be received last first") {
  std::vector<std::string> texts(100);
  std::string room(64 << 10, ' ');
  Job job;
  SUBCASE("before the connection") {}
  SUBCASE("once connected") { job.pass_marker(0, 1); }
  for (std::size_t tag = 0; tag < texts.size(); ++tag) job[0].send(1, tag, texts[tag] = text_of(room.size(), tag));
  for (std::size_t tag = texts.size(); tag-- > 0;) {
    job[1].receive(0, tag, room);
    REQUIRE(job.next(1).err == 0);
    CHECK((room == texts[tag]));
  }
  for (std::size_t count = 0; count < texts.size(); ++count) CHECK(job.next(0).err == 0);
}

TEST_CASE("an inject reaches its posted receive, however many sends before it wait for theirs") {
  std::size_t size = 500, count = 5000;
  SUBCASE("short") {}
  SUBCASE("long") { size = 64 << 10, count = 100; }
  const std::string text = text_of(size);
  std::string room(size, ' ');
  Job job;
  job.pass_marker(0, 1);
  for (std::size_t sent = 0; sent < count; ++sent)
    job.retry([&] { return fi_tsend(job.endpoint(0), text.data(), size, nullptr, 1, 1, nullptr); });
  job.pass_marker(0, 1);
  for (std::size_t taken = 0; taken < count; ++taken) {
    job[1].receive(0, 1, room);
    REQUIRE(job.next(1).len == size);
  }
}

TEST_CASE("a message that is too long fills its receive, which says how much was cut") {
  for (const std::size_t size : {100, 1 << 20}) {
    CAPTURE(size);
    const std::string text = text_of(size);
    std::string room(40, ' ');
    Job job;
    job[1].receive(0, 9, room);
    job[0].send(1, 9, text);
    const Completion cut = job.next(1);
    CHECK((cut.err == FI_ETRUNC && cut.op_context == &room && cut.tag == 9 && cut.len == 40 && cut.olen == size - 40));
    CHECK(room == text.substr(0, 40));
    CHECK(job.next(0).err == 0);
  }
}

TEST_CASE("a peek leaves a message, a claim reserves it, and a discard drops it") {
  std::size_t size = 20;
  SUBCASE("short") {}
  SUBCASE("long") { size = 1 << 20; }
  const std::string text = text_of(size);
  std::string room(size, ' ');
  fi_context context{};
  Job job;
  const auto ask = [&](std::uint64_t tag, std::uint64_t flags) {
    const iovec buffer{room.data(), room.size()};
    const fi_msg_tagged what{.msg_iov = &buffer, .iov_count = 1, .addr = 0, .tag = tag, .context = &context};
    REQUIRE(fi_trecvmsg(job.endpoint(1), &what, flags) == 0);
    return job.next(1);
  };
  CHECK(ask(1, FI_PEEK).err == FI_ENOMSG);
  for (const std::uint64_t tag : {1, 2, 3}) job[0].send(1, tag, text);
  job.until([&] { return job[0].poll(), ask(3, FI_PEEK).err == 0; });
  CHECK(ask(1, FI_PEEK).len == size);
  CHECK(ask(1, FI_PEEK | FI_CLAIM).len == size);
  CHECK(ask(1, FI_PEEK).err == FI_ENOMSG);
  CHECK(ask(1, FI_CLAIM).len == size);
  CHECK((room == text));
  CHECK(ask(2, FI_PEEK | FI_DISCARD).err == 0);
  CHECK(ask(2, FI_PEEK).err == FI_ENOMSG);
  CHECK(ask(3, FI_PEEK | FI_CLAIM).err == 0);
  CHECK(ask(3, FI_CLAIM | FI_DISCARD).err == 0);
  CHECK(ask(3, FI_PEEK).err == FI_ENOMSG);
  for (int count = 0; count < 3; ++count) CHECK(job.next(0).err == 0);
}

TEST_CASE("a multi-receive buffer takes messages until too little is left, and then the next receive does") {
  const std::string text = text_of(400);
  std::string room(350, ' '), last(100, ' ');
  const iovec buffer{room.data(), room.size()};
  const fi_msg what{.msg_iov = &buffer, .iov_count = 1, .addr = FI_ADDR_UNSPEC, .context = &room};
  const std::size_t least = 100;
  Job job;
  REQUIRE(fi_setopt(&job.endpoint(1)->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least, sizeof least) == 0);
  REQUIRE(fi_recvmsg(job.endpoint(1), &what, FI_MULTI_RECV) == 0);
  REQUIRE(fi_recv(job.endpoint(1), last.data(), last.size(), nullptr, FI_ADDR_UNSPEC, &last) == 0);
  for (const int at : {0, 100, 200, 300}) REQUIRE(fi_send(job.endpoint(0), &text[at], 100, nullptr, 1, nullptr) == 0);
  for (const int at : {0, 100, 200}) {
    const Completion entry = job.next(1);
    CHECK((entry.op_context == &room && entry.buf == &room[at] && entry.len == 100));
    CHECK(((entry.flags & FI_MULTI_RECV) != 0) == (at == 200));
  }
  CHECK(job.next(1).op_context == &last);
  CHECK(room.substr(0, 300) + last == text);
}

}  // namespace heddle::test
