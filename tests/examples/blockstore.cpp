// The block store, when its clients or its server are killed, and when a client breaks the rules. The provider is that
// of HEDDLE_PROVIDER.
#include <doctest/doctest.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <random>
#include <thread>

#include "client.hpp"
#include "support/checks.hpp"

namespace blockstore {
namespace {

using namespace std::chrono_literals;
using heddle::Code;
using heddle::test::Mentions;

constexpr std::size_t blocks = 16;

/// Runs `body` in a process that writes to our pipe as its standard output, and is killed with this.
class Child {
 public:
  explicit Child(const std::function<void()>& body) {
    std::array<int, 2> ends{};
    REQUIRE(::pipe2(ends.data(), O_CLOEXEC) == 0);
    std::fflush(stdout);
    pid_ = ::fork();
    REQUIRE(pid_ >= 0);
    if (pid_ == 0) {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      ::dup2(ends[1], STDOUT_FILENO);
      std::fprintf(stderr, "%s\n", heddle::test::thrown_by(body).message());
      ::_exit(1);
    }
    ::close(ends[1]);
    output_ = ends[0];
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    kill();
    ::waitpid(pid_, nullptr, 0);
    ::close(output_);
  }

  void kill() const { ::kill(pid_, SIGKILL); }
  void await_end() const {
    siginfo_t info{};
    REQUIRE(::waitid(P_PID, pid_, &info, WEXITED | WNOWAIT) == 0);
  }

  [[nodiscard]] std::string read_line() const {
    std::string line;
    for (char letter = 0; letter != '\n'; line += letter) REQUIRE(::read(output_, &letter, 1) == 1);
    line.pop_back();
    return line;
  }

  [[nodiscard]] std::ptrdiff_t descriptors() const {
    return std::distance(std::filesystem::directory_iterator("/proc/" + std::to_string(pid_) + "/fd"), {});
  }

 private:
  pid_t pid_;
  int output_ = -1;
};

struct Served {
  explicit Served(const char* slots = "8", const char* flag = "--threads=1")
      : server([&] {
          ::execl(HEDDLE_BLOCKSTORE, "blockstore", "serve", file.c_str(), "--size=8M", "--listen=127.0.0.1:0",
                  "--slots", slots, flag, nullptr);
        }) {}
  Served(const Served&) = delete;
  Served& operator=(const Served&) = delete;
  ~Served() { ::unlink(file.c_str()); }

  [[nodiscard]] std::string contents(std::size_t block, std::size_t length = max_length) const {
    std::string bytes(length, 0);
    REQUIRE(
        std::ifstream(file).seekg(static_cast<std::streamoff>(block * length)).read(bytes.data(), std::ssize(bytes)));
    return bytes;
  }
  /// The byte that fills a block of the file, or -1 if it is a mixture.
  [[nodiscard]] int filling(std::size_t block, std::size_t length = max_length) const {
    const std::string bytes = contents(block, length);
    return bytes.find_first_not_of(bytes[0]) == std::string::npos ? static_cast<unsigned char>(bytes[0]) : -1;
  }

  std::string file = "/dev/shm/blockstore-test-" + std::to_string(::getpid());
  Child server;
  std::string address = server.read_line().substr(std::string_view("listening on ").size());
};

/// Fills each block of the store with one byte, a lap at a time. `on_done` hears of each write that is acknowledged.
void write_laps(const std::string& address, int first, const std::function<void(std::size_t, int)>& on_done) {
  Client client(heddle::Context{}, address, blocks * max_length);
  for (int lap = first; lap < 256; ++lap) {
    std::ranges::fill(client.buffer(), std::byte(lap));
    for (std::size_t block = 0; block < blocks; ++block) {
      client.write(block * max_length, client.buffer().subspan(block * max_length, max_length),
                   [&, block, lap] { on_done(block, lap); });
    }
    client.drain();
  }
}

/// A client that need not keep to its slots, or to the protocol.
struct Unruly {
  explicit Unruly(const std::string& address)
      : server(worker.connect(address, {.greeting = std::string(greeting)}).get()) {
    worker.set_default_handler([this](const heddle::Message& message) {
      ++answers;
      const auto failed = message.header_as<Failed>();
      if (failed) reason = failed->reason.data();
    });
    await_answers(1);
  }

  void ask(Kind kind, std::uint64_t offset, std::size_t start, std::size_t length) {
    say(server, Request{offset, 0, kind, region.key_for(server).slice(start, length).serialize()}).get();
  }
  void await_answers(std::size_t count) {
    while (answers < count) REQUIRE(worker.wait_for(60s) == Code::ok);
  }

  std::vector<std::byte> memory = std::vector<std::byte>(1 << 20);
  heddle::Worker worker{heddle::Context{}};
  heddle::Endpoint server;
  heddle::Region region = worker.expose(memory, heddle::Access::read_write);
  std::size_t answers = 0;
  std::string reason;
};

}  // namespace

// These two come first, since they fork, and a process that has used a provider may not use it again in its child.
TEST_CASE("clients that are killed in mid-write leave each block old or new, and nothing behind") {
  // If the server kept anything of theirs, it would run out of seats.
  const Served store("8", "--max-clients=4");
  std::mt19937 random(1);
  std::ptrdiff_t settled = 0;
  for (int round = 0; round < 10; ++round) {
    {
      const Child client([&] {
        write_laps(store.address, 1 + 20 * round, [](auto...) { std::ignore = ::write(STDOUT_FILENO, "\n", 1); });
      });
      for (auto left = 1 + random() % 20; left > 0; --left) std::ignore = client.read_line();
      std::this_thread::sleep_for(std::chrono::microseconds(random() % 300));
    }
    // One that comes afterwards is served.
    const Child reader([&] {
      Client client(heddle::Context{}, store.address, 1);
      client.sync();
      client.close();
      std::ignore = ::write(STDOUT_FILENO, "\n", 1);
      ::pause();
    });
    std::ignore = reader.read_line();
    // The first client has the server open its provider.
    if (round == 0) settled = store.server.descriptors();
    const auto is_clean = [&] {
      for (std::size_t block = 0; block < blocks; ++block) {
        if (store.filling(block) < 0) return false;
      }
      return store.server.descriptors() <= settled;
    };
    for (int tries = 0; tries < 2000 && !is_clean(); ++tries) std::this_thread::sleep_for(10ms);
    CAPTURE(store.server.descriptors() - settled);
    REQUIRE(is_clean());
  }
  CHECK(store.filling(0) > 180);
}

TEST_CASE("a write whose data stops halfway leaves the block old or new") {
  const Served store;
  const Child child([&] {
    Unruly client(store.address);
    void* const pages = ::mmap(nullptr, max_length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const heddle::MutableBytes data(static_cast<std::byte*>(pages), max_length);
    std::ranges::fill(data, std::byte{7});
    client.region = client.worker.expose(data, heddle::Access::read);
    const Request request{0, 0, Kind::write, client.region.key_for(client.server).serialize()};
    // Depending on who reads the other half, the transfer fails or this process dies.
    ::mprotect(data.data() + max_length / 2, max_length / 2, PROT_NONE);
    std::signal(SIGSEGV, [](int) { ::_exit(1); });
    std::ignore = ::write(STDOUT_FILENO, "\n", 1);
    say(client.server, request).detach();
    std::ignore = client.server.closed().wait_for(2s);
    ::_exit(0);
  });
  std::ignore = child.read_line();
  child.await_end();
  CHECK(store.filling(0) >= 0);
}

TEST_CASE("a write that was acknowledged survives a killed server") {
  for (const char* flag : {"--threads=1", "--in-place"}) {
    for (const int last : {1, 7, 20, 40}) {
      const Served store("8", flag);
      std::array<int, blocks> acknowledged{};
      int count = 0;
      const heddle::Status ending = heddle::test::thrown_by([&] {
        write_laps(store.address, 1, [&](std::size_t block, int lap) {
          if (++count == last) store.server.kill();
          acknowledged.at(block) = lap;
        });
      });
      CHECK(ending == Code::peer_lost);
      REQUIRE(count >= last);

      store.server.await_end();
      const Served successor("8", flag);  // of the same file
      Client reader(heddle::Context{}, successor.address, blocks * max_length);
      // Unacknowledged writes may be there too, wholly or in part, so each byte is from that lap or a later one.
      for (std::size_t block = 0; block < blocks; ++block) {
        const heddle::MutableBytes bytes = reader.buffer().subspan(block * max_length, max_length);
        reader.read(block * max_length, bytes, [] {});
        reader.drain();
        CHECK(static_cast<int>(std::ranges::min(bytes)) >= acknowledged.at(block));
      }
    }
  }
}

TEST_CASE("requests beyond a client's slots wait their turn") {
  const Served store("2");
  Unruly client(store.address);
  constexpr std::size_t length = 16 << 10;
  for (std::size_t block = 0; block < 64; ++block) {
    std::ranges::fill(std::span(client.memory).subspan(block * length, length), std::byte(block + 1));
    client.ask(Kind::write, block * length, block * length, length);
  }
  client.await_answers(65);
  CHECK(client.reason == "");
  for (std::size_t block = 0; block < 64; ++block) CHECK(store.filling(block, length) == block + 1);
}

TEST_CASE("a bad request fails alone, and a client that sends nonsense is dropped") {
  const Served store("1");
  Unruly client(store.address);
  const auto answer_to = [&](std::uint64_t offset, std::size_t length) {
    client.reason.clear();
    const std::size_t before = client.answers;
    client.ask(Kind::read, offset, 0, length);
    client.await_answers(before + 1);
    return client.reason;
  };
  CHECK(answer_to(0, max_length + 1) == Mentions{"may have 524288 bytes, not 524289"});
  CHECK(answer_to(UINT64_MAX, 2) == Mentions{"reach past"});
  CHECK(answer_to((8 << 20) - 1, 1) == "");
  client.server.send_active(Request::id, heddle::bytes_of("nonsense")).detach();
  CHECK(client.server.closed().wait_for(60s) == Code::peer_lost);
  CHECK(client.worker.connect(store.address).wait() == Mentions{"this server speaks blockstore 1"});
  CHECK(Unruly(store.address).answers == 1);
}

}  // namespace blockstore
