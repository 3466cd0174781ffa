// How the end of an operation is reported, and waited for.
#include <future>

#include "rig.hpp"

namespace heddle::test {

TEST_CASE("a cancelled receive gives an error completion, and leaves its message to the next") {
  const std::string text = "text";
  std::string cancelled = "    ", room = cancelled;
  Job job;
  fi_addr_t from = 0;
  SUBCASE("from anyone") { from = FI_ADDR_UNSPEC; }
  SUBCASE("from a peer that has yet to connect") {}
  SUBCASE("from a connected peer") { job.pass_marker(0, 1); }
  job[1].receive(from, 1, cancelled);
  job[1].receive(from, 1, room);
  REQUIRE(fi_cancel(&job.endpoint(1)->fid, &cancelled) == 0);
  const Completion entry = job.next(1);
  CHECK((entry.err == FI_ECANCELED && entry.op_context == &cancelled));
  job[0].send(1, 1, text);
  CHECK(job.next(1).op_context == &room);
  CHECK(room == text);
}

TEST_CASE("a send that waits for its connection can be cancelled") {
  std::string text = "text", room = "    ";
  Job job;
  job[0].send(1, 1, text);
  REQUIRE(fi_cancel(&job.endpoint(0)->fid, &text) == 0);
  CHECK(job.next(0).err == FI_ECANCELED);
  job[1].receive(0, 1, room);
  job.pass_marker(0, 1);
  CHECK(room == "    ");
}

TEST_CASE("with selective completion, counters count all, and the queue has only failures and what asked for it") {
  std::string text = "text", room = "    ", narrow = " ";
  const iovec buffer{text.data(), text.size()};
  fi_context asked{};
  const fi_msg_tagged what{.msg_iov = &buffer, .iov_count = 1, .addr = 1, .tag = 2, .context = &asked};
  Job job(2, FI_SELECTIVE_COMPLETION);
  job[1].receive(0, 1, room);
  job[0].send(1, 1, text);
  REQUIRE(fi_tsendmsg(job.endpoint(0), &what, FI_COMPLETION | FI_TRANSMIT_COMPLETE) == 0);
  REQUIRE(fi_cntr_wait(job[1].received.get(), 1, patience_ms) == 0);
  CHECK(room == text);
  CHECK(fi_cntr_wait(job[1].received.get(), 2, 1) == -FI_ETIMEDOUT);
  job[1].receive(0, 2, narrow);
  CHECK(job.next(0).op_context == &asked);
  CHECK(job.next(1).err == FI_ETRUNC);
  CHECK(fi_cntr_read(job[0].sent.get()) == 2);
  CHECK(fi_cntr_read(job[1].received.get()) == 1);
  CHECK(fi_cntr_readerr(job[1].received.get()) == 1);
}

TEST_CASE("a blocking read ends at its timeout, at a signal, or with a completion") {
  const std::string text = "text";
  std::string room = "    ";
  fi_cq_tagged_entry entry{};
  Job job;
  const auto read = [&](int timeout) { return fi_cq_sread(job[1].queue.get(), &entry, 1, nullptr, timeout); };
  CHECK(read(1) == -FI_EAGAIN);
  std::future<ssize_t> reader = std::async(std::launch::async, read, 2 * patience_ms);
  CHECK(reader.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout);
  REQUIRE(fi_cq_signal(job[1].queue.get()) == 0);
  REQUIRE(reader.wait_for(std::chrono::milliseconds(patience_ms)) == std::future_status::ready);
  CHECK(reader.get() == -FI_EAGAIN);
  reader = std::async(std::launch::async, read, 2 * patience_ms);
  CHECK(reader.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout);
  job[1].receive(0, 1, room);
  job[0].send(1, 1, text);
  REQUIRE(reader.wait_for(std::chrono::milliseconds(patience_ms)) == std::future_status::ready);
  CHECK((reader.get() == 1 && entry.op_context == &room && room == text));
}

TEST_CASE("threads of one domain pass messages round a ring, each blocking on its own queue") {
  constexpr std::size_t size = 4;
  Job job(size);
  const auto run = [&](std::size_t rank) {
    const std::size_t before = (rank + size - 1) % size;
    for (std::size_t round = 0; round < 50; ++round) {
      const std::string text = text_of(round % 10 == 0 ? 100'000 : 20, round * size + rank);
      std::string room(text.size(), ' ');
      job[rank].receive(before, round, room);
      job[rank].send((rank + 1) % size, round, text);
      fi_cq_tagged_entry entry{};
      for (int count = 0; count < 2; ++count)
        REQUIRE(fi_cq_sread(job[rank].queue.get(), &entry, 1, nullptr, patience_ms) == 1);
      CHECK((room == text_of(room.size(), round * size + before)));
    }
  };
  std::array<std::future<void>, size> threads;
  for (std::size_t rank = 0; rank < size; ++rank) threads[rank] = std::async(std::launch::async, run, rank);
  for (std::future<void>& thread : threads) thread.get();
}

}  // namespace heddle::test
