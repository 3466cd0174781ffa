// The block store, when its clients or its server are killed, when a write is late, and when a client breaks the rules.
// The provider is that of HEDDLE_PROVIDER.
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

using heddle::sync_wait;
namespace rpc = heddle::rpc;

constexpr std::size_t blocks = 16;
constexpr std::size_t block_size = 512 << 10;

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

  void kill(int signal = SIGKILL) const { ::kill(pid_, signal); }
  /// Gives its exit status, or the signal that ended it.
  int await_end() const {  // NOLINT(modernize-use-nodiscard)
    siginfo_t info{};
    REQUIRE(::waitid(P_PID, pid_, &info, WEXITED | WNOWAIT) == 0);
    return info.si_status;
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

  [[nodiscard]] std::string contents(std::size_t block, std::size_t length = block_size) const {
    std::string bytes(length, 0);
    REQUIRE(
        std::ifstream(file).seekg(static_cast<std::streamoff>(block * length)).read(bytes.data(), std::ssize(bytes)));
    return bytes;
  }
  /// The byte that fills a block of the file, or -1 if it is a mixture.
  [[nodiscard]] int filling(std::size_t block, std::size_t length = block_size) const {
    const std::string bytes = contents(block, length);
    return bytes.find_first_not_of(bytes[0]) == std::string::npos ? static_cast<unsigned char>(bytes[0]) : -1;
  }

  std::string file = "/dev/shm/blockstore-test-" + std::to_string(::getpid());
  Child server;
  std::string address = server.read_line().substr(std::string_view("listening on ").size());
};

struct Connected {
  explicit Connected(const std::string& address) : client(worker, {.address = address, .timeout = 60}) {}

  heddle::Worker worker{heddle::Context{}};
  Client client;
};

/// Fills each block of the store with one byte, a lap at a time, until the server is lost. `on_done` hears of each
/// write that is acknowledged.
void write_laps(const std::string& address, int first, const std::function<void(std::size_t, int)>& on_done) {
  Connected it(address);
  for (int lap = first; lap < 256; ++lap) {
    const std::vector<std::byte> data(block_size, std::byte(lap));
    const auto write = [&](std::size_t block) -> heddle::Task<> {
      co_await it.client.write(block * block_size, data);
      on_done(block, lap);
    };
    std::vector<heddle::Operation<>> writes(blocks);
    for (std::size_t block = 0; block < blocks; ++block) writes[block] = heddle::start(it.worker, write(block));
    while (!std::ranges::all_of(writes, &heddle::Operation<>::ready)) {
      it.worker.wait();
      if (!it.client.endpoint()) return;
    }
    for (heddle::Operation<>& each : writes) each.get();
  }
}

/// A client that makes its own calls. A server can read what it lends only while it makes progress.
struct Bare {
  explicit Bare(const std::string& address) : calls(worker, address, {}, {.greeting = std::string(greeting)}) {
    request.store = calls.call(method::info).get().as<Info>().value_or(Info{}).store;
    request.epoch = epoch_of(fence());
  }

  static std::uint64_t epoch_of(heddle::Operation<rpc::Reply> call) {
    return call.get().as<std::uint64_t>().value_or(0);
  }
  heddle::Operation<rpc::Reply> fence() { return calls.call(method::fence, heddle::bytes_of(request)); }
  heddle::Operation<rpc::Reply> write(heddle::Bytes data) {
    request.length = data.size();
    return calls.call(method::write, heddle::bytes_of(request), rpc::readable(data));
  }

  const std::vector<std::byte> sevens = std::vector<std::byte>(block_size, std::byte{7});
  Request request{};
  heddle::Worker worker{heddle::Context(heddle::Settings::load().set("protocol.one_sided", "false"))};
  rpc::Client calls;
};

/// Has the server start on a write, whose data stays with `writer` until that makes progress.
heddle::Operation<rpc::Reply> stall_write(Bare& writer, Connected& observer) {
  heddle::Operation<rpc::Reply> write = writer.write(writer.sevens);
  // The call that asks is answered at once, and so is not open.
  const auto is_held = [&] {
    return sync_wait(observer.worker, observer.client.metrics()) != Mentions{"open_calls{service=\"blockstore\"} 0\n"};
  };
  for (int tries = 0; tries < 3000 && !is_held(); ++tries) std::this_thread::sleep_for(10ms);
  REQUIRE(is_held());
  return write;
}

}  // namespace

// These two come first, since they fork, and a process that has used a provider may not use it again in its child.
TEST_CASE("clients that are killed in mid-write leave each block old or new, and nothing behind") {
  // If the server kept anything of theirs, it would run out of places.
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
      Connected it(store.address);
      sync_wait(it.worker, it.client.sync());
      it.worker.shutdown().get();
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
  int latest = 0;
  for (std::size_t block = 0; block < blocks; ++block) latest = std::max(latest, store.filling(block));
  CHECK(latest > 180);
}

TEST_CASE("a write whose data stops halfway leaves the block old or new") {
  const Served store;
  const Child child([&] {
    Bare client(store.address);
    void* const pages = ::mmap(nullptr, block_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const heddle::MutableBytes data(static_cast<std::byte*>(pages), block_size);
    std::ranges::fill(data, std::byte{7});
    heddle::Operation<rpc::Reply> write = client.write(data);
    // Depending on who reads the other half, the transfer fails or this process dies.
    ::mprotect(data.data() + block_size / 2, block_size / 2, PROT_NONE);
    std::signal(SIGSEGV, [](int) { ::_exit(1); });
    std::ignore = ::write(STDOUT_FILENO, "\n", 1);
    write.wait_for(2s);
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
      write_laps(store.address, 1, [&](std::size_t block, int lap) {
        if (++count == last) store.server.kill();
        acknowledged.at(block) = lap;
      });
      REQUIRE(count >= last);

      store.server.await_end();
      const Served successor("8", flag);  // of the same file
      Connected reader(successor.address);
      std::vector<std::byte> bytes(block_size);
      // Unacknowledged writes may be there too, wholly or in part, so each byte is from that lap or a later one.
      for (std::size_t block = 0; block < blocks; ++block) {
        sync_wait(reader.worker, reader.client.read(block * block_size, bytes));
        CHECK(static_cast<int>(std::ranges::min(bytes)) >= acknowledged.at(block));
      }
    }
  }
}

TEST_CASE("a write that a fence has overtaken is not made") {
  const Served store;
  Bare writer(store.address);
  Bare other(store.address);
  Connected observer(store.address);
  writer.request.epoch = other.request.epoch;
  heddle::Operation<rpc::Reply> late = stall_write(writer, observer);
  const std::uint64_t epoch = Bare::epoch_of(other.fence());
  CHECK(Bare::epoch_of(std::move(late)) == epoch);
  struct {
    Request request;
    std::uint64_t data;
  } short_write{writer.request, 7};
  short_write.request.length = sizeof short_write.data;
  CHECK(Bare::epoch_of(writer.calls.call(method::write, heddle::bytes_of(short_write))) == epoch);
  CHECK(store.filling(0) == 0);
}

TEST_CASE("in place, a fence waits for the writes that have begun, and stops those that have not") {
  const Served store("8", "--in-place");
  Bare other(store.address);
  Bare writer(store.address);
  Connected observer(store.address);
  heddle::Operation<rpc::Reply> late = stall_write(writer, observer);
  heddle::Operation<rpc::Reply> first = other.fence();
  heddle::Operation<rpc::Reply> second = other.fence();
  CHECK(second.wait_for(100ms) == Code::pending);
  CHECK(first.status() == Code::pending);
  CHECK(Bare::epoch_of(std::move(late)) == writer.request.epoch);
  const std::uint64_t epoch = Bare::epoch_of(std::move(second));
  CHECK(Bare::epoch_of(writer.write(std::vector<std::byte>(block_size))) == epoch);
  CHECK(store.filling(0) == 7);
}

TEST_CASE("a client fences before its first write, and after one that it has given up") {
  heddle::Worker worker{heddle::Context{}};
  rpc::Service server(worker);
  std::string seen;
  std::uint64_t epoch = 0;
  rpc::Call held;
  server.handle("info", [](const rpc::Call& call) { call.reply(heddle::bytes_of(Info{})); });
  server.handle("fence", [&](const rpc::Call& call) {
    seen += "fence ";
    call.reply(heddle::bytes_of(++epoch));
  });
  server.handle("write", [&](const rpc::Call& call) {
    const Request request = call.request_as<Request>().value_or(Request{});
    seen += "write" + std::to_string(request.epoch) + " ";
    if (request.offset == 0) call.reply(heddle::bytes_of(epoch));
    if (request.offset == 1) held = call;
    if (request.offset == 2) call.client().abort();
  });
  Client client(worker, {.address = server.listen("127.0.0.1:0"), .timeout = 60});
  const auto write = [&](std::uint64_t offset) { return heddle::start(worker, client.write(offset, {})); };
  const auto after_two_writes = [&] {
    for (int count = 0; count < 2; ++count) write(0).get();
    return std::exchange(seen, {});
  };
  CHECK(after_two_writes() == "fence write1 write1 ");
  {
    const heddle::Operation<> given_up = write(1);
    while (!held) REQUIRE(worker.wait_for(60s) == Code::ok);
  }
  CHECK(after_two_writes() == "write1 fence write2 write2 ");
  CHECK(write(2).wait() == Code::peer_lost);
  CHECK(after_two_writes() == "write2 fence write3 write3 ");
  ++epoch;  // as another client's fence does
  CHECK(after_two_writes() == "write3 write4 write4 ");
}

TEST_CASE("at SIGTERM the server finishes the write that it has, and takes no more") {
  const Served store;
  Bare other(store.address);
  Bare writer(store.address);
  Connected observer(store.address);
  heddle::Operation<rpc::Reply> write = stall_write(writer, observer);
  store.server.kill(SIGTERM);
  heddle::Status refusal;
  for (int tries = 0; tries < 3000 && refusal.ok(); ++tries) {
    std::this_thread::sleep_for(10ms);
    refusal = other.calls.call(method::info, {}, {.timeout = 5s}).wait();
  }
  CHECK(refusal == Code::unavailable);
  CHECK(write.wait() == Code::ok);
  for (heddle::Worker* worker : {&writer.worker, &other.worker, &observer.worker}) worker->shutdown().wait();
  CHECK(store.server.await_end() == 0);
  CHECK(store.filling(0) == 7);
}

TEST_CASE("requests beyond a client's slots are repeated until they are served") {
  const Served store("2");
  Connected it(store.address);
  constexpr std::size_t length = 2 * max_inline;
  std::vector<std::vector<std::byte>> data(64);
  std::vector<heddle::Task<>> writes(data.size());
  for (std::size_t block = 0; block < data.size(); ++block) {
    data[block].assign(length, std::byte(block + 1));
    writes[block] = it.client.write(block * length, data[block]);
  }
  sync_wait(it.worker, heddle::when_all(writes));
  for (std::size_t block = 0; block < data.size(); ++block) CHECK(store.filling(block, length) == block + 1);
}

TEST_CASE("a bad request fails alone") {
  const Served store;
  Bare client(store.address);
  const heddle::Bytes two = std::span(client.sevens).first(2);
  client.request.offset = UINT64_MAX;
  CHECK(client.write(two).wait() == Mentions{"reach past"});
  client.request.offset = (8 << 20) - block_size;
  client.request.length = block_size;
  CHECK(client.calls.call(method::read, heddle::bytes_of(client.request), rpc::readable(client.sevens)).wait() ==
        Code::handler_failed);
  CHECK(client.calls.call(method::write, heddle::bytes_of("nonsense")).wait() == Mentions{"not that of blockstore 2"});
  CHECK(client.write(two).wait() == Code::ok);
  CHECK(client.calls.metrics().counters().connections == 1);
  CHECK(client.worker.connect(store.address).wait() == Mentions{"this server speaks blockstore 2"});
}

}  // namespace blockstore
