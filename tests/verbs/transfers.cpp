// Posting and completing.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "rig.hpp"
#include "spy.hpp"

namespace heddle::test {
namespace {

const Overrides small_queues{
    {"verbs.send_queue", "16"}, {"verbs.receive_queue", "16"}, {"verbs.completion_queue", "64"}};

/// Every length that may go inline, as a message and as a write.
void sweep_inline_lengths(Node& near, Node& far) {
  const Link link = connect(near, far);
  for (std::size_t length = sizeof(heddle_header); length <= near.capabilities.max_inject; ++length) {
    exchange(near, far, link, length);
  }
  const std::size_t limit = near.capabilities.max_inject_write;
  Data target(limit + 1);
  const heddle_registration* key = far.pin(target, HEDDLE_ACCESS_REMOTE_WRITE);
  for (std::size_t length = 1; length <= limit; ++length) {
    Data expected = pattern(length, length);
    run_until({&near}, [&] {
      return near.table->inject_write(link.near.connection, expected.data(), length, key->remote_address,
                                      key->remote_key, 0) == HEDDLE_OK;
    });
    run_until({&near}, [&] { return near.table->flush(link.near.connection, &target) == HEDDLE_OK; });
    run_until({&near}, [&] { return link.near.completed.size() == length; });
    expected.resize(target.size());
    REQUIRE(target == expected);
  }
  link.near.disconnect();
  link.far.disconnect();
  run_until({&near, &far}, [&] { return link.near.released && link.far.released; });
}

TEST_CASE("every inline length arrives between any two paths, and a flush needs no help from the target") {
  for (const std::string& from : paths()) {
    for (const std::string& to : paths()) {
      INFO(from, " to ", to);
      Node near(from, small_queues);
      Node far(to, small_queues);
      sweep_inline_lengths(near, far);
    }
  }
}

TEST_CASE("a payload in two parts arrives as one, wherever it is cut and wherever it lies in the ring") {
  for (const std::string& path : paths()) {
    for (const Overrides& queues : {small_queues, Overrides{}}) {
      Node node(path, queues);
      const Link link = connect(node, node);
      for (std::size_t length = 0; length + sizeof(heddle_header) <= node.capabilities.max_inject; ++length) {
        for (const std::size_t cut : {std::size_t{0}, length / 3, length}) {
          INFO(path, ": ", cut, " of ", length);
          const Data message = pattern(sizeof(heddle_header) + length, cut);
          heddle_header header{};
          std::memcpy(&header, message.data(), sizeof header);
          const auto middle = message.end() - static_cast<std::ptrdiff_t>(length - cut);
          const Data first(message.begin() + sizeof header, middle);
          const Data second(middle, message.end());
          run_until({&node}, [&] {
            return node.table->inject_pair(link.near.connection, header, first.data(), first.size(), second.data(),
                                           second.size()) == HEDDLE_OK;
          });
          run_until({&node}, [&] { return !link.far.messages.empty(); });
          REQUIRE(std::exchange(link.far.messages, {}) == std::deque{message});
        }
      }
    }
  }
}

TEST_CASE("a batch of short writes lands whole, whatever its runs of equal lengths" * doctest::test_suite("softnic")) {
  for (const Overrides& queues : {small_queues, Overrides{}}) {
    Node node("mlx5", queues);
    const Link link = connect(node, node);
    Data target(30'000);
    Data source = pattern(target.size(), 3);
    const heddle_registration* key = node.pin(target, HEDDLE_ACCESS_REMOTE_WRITE);
    std::vector<heddle_short_write> writes;
    std::size_t offset = 0;
    for (const std::size_t run : {1, 2, 21}) {
      for (std::size_t i = 0; i < 40 * run; ++i) {
        const std::size_t length = 1 + i / run;
        writes.push_back({&source[offset], length, key->remote_address + offset, key->remote_key});
        offset += length;
        source[offset++] = 0;  // a gap, which must stay blank
      }
    }
    std::fill(source.begin() + static_cast<std::ptrdiff_t>(offset), source.end(), 0);
    std::size_t taken = 0;
    run_until({&node}, [&] {
      taken += node.table->inject_writes(link.near.connection, &writes[taken], writes.size() - taken, 40);
      return taken == writes.size();
    });
    run_until({&node}, [&] { return node.table->flush(link.near.connection, &target) == HEDDLE_OK; });
    run_until({&node}, [&] { return !link.near.completed.empty(); });
    CHECK(target == source);
  }
}

TEST_CASE("T1: a write one byte past its region fails in words, and later work comes back") {
  for (const std::string& path : paths()) {
    INFO(path);
    Data source = pattern(65537, 1);
    Data target(65536);
    Node near(path);
    Node far(path);
    const Link link = connect(near, far);
    const heddle_registration* key = far.pin(target, HEDDLE_ACCESS_REMOTE_WRITE);
    heddle_work work{source.data(), source.size(), near.pin(source, 0), key->remote_address, key->remote_key, &source};
    REQUIRE(near.table->write(link.near.connection, &work) == HEDDLE_OK);
    REQUIRE(near.table->flush(link.near.connection, &target) == HEDDLE_OK);
    run_until({&near}, [&] { return link.near.returned.size() == 2; });

    CHECK(link.near.returned == std::vector<const void*>{&source, &target});
    CHECK(link.near.error->cause == HEDDLE_CAUSE_ACCESS);
    const std::string message = link.near.error->message;
    for (const char* part : {"remote access error", "status 10", "key, range or right", "peer ", "GID ", "MTU 4096"}) {
      CHECK(message == Mentions{part});
    }
    CHECK(message == Mentions{near.capabilities.device});
    if (paths().size() > 1) CHECK(message == Mentions{"vendor syndrome 0x88"});
    CHECK(link.near.inject(pattern(16, 0)) == HEDDLE_FAILED);
    CHECK(target == Data(65536));
  }
}

TEST_CASE("T2: a flush is a read of some bytes, and neither an empty message nor teardown posts an empty segment") {
  Node node("generic");
  Spy spy;
  std::vector<std::vector<std::uint32_t>> posted;
  std::vector<ibv_wr_opcode> opcodes;
  spy.on_post = [&](const ibv_send_wr& request) {
    opcodes.push_back(request.opcode);
    auto& lengths = posted.emplace_back();
    for (int i = 0; i < request.num_sge; ++i) lengths.push_back(request.sg_list[i].length);
  };
  const Link link = connect(node, node);
  REQUIRE(link.near.inject(pattern(sizeof(heddle_header), 0)) == HEDDLE_OK);
  REQUIRE(node.table->flush(link.near.connection, &spy) == HEDDLE_OK);
  run_until({&node}, [&] { return !link.near.completed.empty() && !link.far.messages.empty(); });
  CHECK(posted == std::vector<std::vector<std::uint32_t>>{{sizeof(heddle_header)}, {8}});
  CHECK(opcodes == std::vector{IBV_WR_SEND, IBV_WR_RDMA_READ});

  REQUIRE(link.near.inject(pattern(24, 0)) == HEDDLE_OK);  // unsignalled, so teardown must post behind it
  link.near.disconnect();
  CHECK(opcodes.back() == IBV_WR_RDMA_WRITE);
  CHECK(posted.back().empty());
}

TEST_CASE("more flushes than the read depth all end, in order") {
  for (const std::string& path : paths()) {
    INFO(path);
    Node node(path);
    End& near = node.create();
    End& far = node.create();
    near.address.bytes[3] = far.address.bytes[3] = 1;  // the read depth
    heddle_error error{};
    REQUIRE(node.table->connect(near.connection, &far.address, &error) == HEDDLE_OK);
    REQUIRE(node.table->connect(far.connection, &near.address, &error) == HEDDLE_OK);
    Data contexts(200);
    std::vector<const void*> posted;
    for (std::uint8_t& context : contexts) {
      run_until({&node}, [&] { return node.table->flush(near.connection, &context) == HEDDLE_OK; });
      posted.push_back(&context);
    }
    run_until({&node}, [&] { return near.completed.size() == posted.size(); });
    CHECK(near.completed == posted);
  }
}

TEST_CASE("a device that takes less inline data than asked for, or a setting of none, still works") {
  for (const std::string& path : paths()) {
    INFO(path);
    Node most(path, {{"verbs.inline", "956"}, {"verbs.send_queue", "16"}});
    Node none(path, {{"verbs.inline", "0"}});
    CHECK(none.capabilities.max_inject == 0);
    CHECK(none.capabilities.max_inject_write == 0);
    const Link link = connect(most, none);
    const Data message = pattern(most.capabilities.max_inject, 5);
    CHECK(message.size() > 256);
    REQUIRE(link.near.inject(message) == HEDDLE_OK);
    run_until({&most, &none}, [&] { return !link.far.messages.empty(); });
    CHECK(link.far.messages.front() == message);
  }
}

// A register without BlueFlame has no halves, which the doorbell checks would take for a fault.
TEST_CASE("the direct path works without BlueFlame" * doctest::test_suite("unchecked")) {
  Spy spy;
  spy.on_ring = [](mlx5dv_qp& pair) { pair.bf.size = 0; };
  Node node("mlx5", small_queues);
  sweep_inline_lengths(node, node);
}

// Unchecked registers are plain memory, which keeps what was written.
TEST_CASE("MLX5_SHUT_UP_BF keeps WQEs out of the register, unless it is 0" * doctest::test_suite("unchecked")) {
  for (const std::string value : {"0", "1", ""}) {
    INFO(value);
    Spy spy;
    std::uint8_t* doorbell = nullptr;
    spy.on_ring = [&](mlx5dv_qp& pair) { doorbell = static_cast<std::uint8_t*>(pair.bf.reg); };
    setenv("MLX5_SHUT_UP_BF", value.c_str(), 1);
    Node node("mlx5");
    unsetenv("MLX5_SHUT_UP_BF");
    exchange(node, node, connect(node, node));
    CHECK((Data(doorbell + 8, doorbell + 64) == Data(56)) == (value != "0"));
  }
}

TEST_SUITE("softnic") {
  TEST_CASE("with MLX5_SHUT_UP_BF the direct path's plain doorbells pass the checks") {
    setenv("MLX5_SHUT_UP_BF", "1", 1);
    Node node("mlx5", small_queues);
    unsetenv("MLX5_SHUT_UP_BF");
    sweep_inline_lengths(node, node);
  }

  TEST_CASE("T2: an empty message puts no data pointer in its WQE, and a flush is a read of some bytes") {
    Spy spy;
    const std::uint8_t* ring = nullptr;
    spy.on_ring = [&](mlx5dv_qp& pair) { ring = static_cast<const std::uint8_t*>(pair.sq.buf); };
    Node node("mlx5");
    const Link link = connect(node, node);  // the far end is made last
    REQUIRE(link.far.inject(pattern(sizeof(heddle_header), 0)) == HEDDLE_OK);
    REQUIRE(node.table->flush(link.far.connection, &spy) == HEDDLE_OK);
    run_until({&node}, [&] { return !link.far.completed.empty() && !link.near.messages.empty(); });
    CHECK(ring[7] == 3);  // units: the control segment, and 16 bytes after their length
    CHECK(Data(ring + 16, ring + 20) == Data{0x80, 0, 0, 16});
    CHECK(ring[64 + 3] == MLX5_OPCODE_RDMA_READ);
    CHECK(Data(ring + 64 + 32, ring + 64 + 36) == Data{0, 0, 0, 8});  // the length, after the remote address
  }

  // The send counters start 2^16 below 2^32, so this takes them past both at once, and the receive counter past 2^16.
  TEST_CASE("T3: counters wrap, and WQEs of one to four blocks cross the end of a 16-slot ring") {
    constexpr std::size_t total = 66'000;
    const auto message = [](std::size_t index) { return pattern(index % 7 < 4 ? 24 : 16 + index * 31 % 205, index); };
    for (const std::string& path : paths()) {
      INFO(path);
      Spy spy;
      spy.on_ring = [](mlx5dv_qp& pair) { CHECK(pair.sq.wqe_cnt == 16); };
      Node near(path, small_queues);
      Node far(path, small_queues);
      const Link link = connect(near, far);
      std::size_t sent = 0;
      for (std::size_t received = 0; received < total; ++received) {
        run_until({&near, &far}, [&] {
          // Runs of deferred doorbells, and of WQEs that go by BlueFlame.
          const auto flags = [&] { return sent % 64 < 56 && sent + 1 < total ? HEDDLE_POST_MORE : 0; };
          while (sent < total && link.near.inject(message(sent), flags()) == HEDDLE_OK) ++sent;
          return !link.far.messages.empty();
        });
        if (link.far.messages.front() != message(received)) FAIL("message ", received, " is wrong");
        link.far.messages.pop_front();
      }
      CHECK_FALSE(link.near.error);
    }
  }

  TEST_CASE("the direct path reads 128-byte completions, and messages scattered into them") {
    setenv("MLX5_CQE_SIZE", "128", 1);
    Node node("mlx5", small_queues);
    unsetenv("MLX5_CQE_SIZE");
    sweep_inline_lengths(node, node);
  }

  TEST_CASE("a deferred doorbell waits for ring") {
    Node node("mlx5");
    const Link link = connect(node, node);
    for (std::size_t i = 0; i < 2; ++i) REQUIRE(link.near.inject(pattern(24, i), HEDDLE_POST_MORE) == HEDDLE_OK);
    run_until({&node}, [&] { return node.arm(); });
    CHECK_FALSE(readable(node.descriptor(), 50));
    node.table->ring(link.near.connection);
    run_until({&node}, [&] { return link.far.messages.size() == 2; });
    CHECK(link.far.messages == std::deque{pattern(24, 0), pattern(24, 1)});
  }
}

}  // namespace
}  // namespace heddle::test
