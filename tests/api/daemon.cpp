// The library in a process that has closed, redirected or lost what most have. HEDDLE_PROVIDER names the provider.
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <thread>
#include <vector>

#include "heddle/heddle.hpp"
#include "support/checks.hpp"
#include "support/processes.hpp"

namespace heddle::test {
namespace {

using namespace std::chrono_literals;

void in_own_process(const std::function<void()>& body) {
  CHECK(run_processes([&](int) { body(); }, [](int) {}) == "");
}

/// Descriptors 0 to 2 are closed while it lives, so failed checks could not be printed.
class StreamsClosed {
 public:
  StreamsClosed() {
    for (int fd = 0; fd < 3; ++fd) saved_.at(fd) = ::fcntl(fd, F_DUPFD_CLOEXEC, 100);
    for (int fd = 0; fd < 3; ++fd) ::close(fd);
  }
  StreamsClosed(const StreamsClosed&) = delete;
  StreamsClosed& operator=(const StreamsClosed&) = delete;
  ~StreamsClosed() {
    for (int fd = 0; fd < 3; ++fd) ::dup2(saved_.at(fd), fd);
  }

 private:
  std::array<int, 3> saved_{};
};

void log_an_error(Worker& worker) {
  (void)worker.mailbox().post([] { throw std::runtime_error("for the log"); });
  worker.wait_for(60s);
}

bool carries_messages(Endpoint& from, Endpoint& to) {
  for (const std::size_t size : {8, 1 << 20}) {
    const std::vector sent(size, std::byte{42});
    std::vector<std::byte> received(size);
    Operation<Received> receive = to.recv(1, received);
    if (!from.send(1, sent).wait_for(20s).ok() || !receive.wait_for(20s).ok() || received != sent) return false;
  }
  return true;
}

bool can_talk_to_itself() {
  Worker worker{Context()};
  Listener listener = worker.listen("127.0.0.1:0");
  Endpoint near = worker.connect(listener.address()).get();
  Endpoint far = listener.accept().get();
  return carries_messages(near, far);
}

/// What is written to `in` can be read from `out`.
struct Outlet {
  int in = -1;
  int out = -1;

  [[nodiscard]] std::string text() const {
    std::string all(4096, '\0');
    pollfd readable{out, POLLIN, 0};
    all.resize(::poll(&readable, 1, 0) == 1 ? std::max<ssize_t>(::read(out, all.data(), all.size()), 0) : 0);
    return all;
  }
};

Outlet file_with(std::string_view content, int flags) {
  std::string name = std::filesystem::temp_directory_path() / "heddle-XXXXXX";
  const int out = ::mkstemp(name.data());
  REQUIRE(::pwrite(out, content.data(), content.size(), 0) == std::ssize(content));
  const int in = ::open(name.c_str(), flags);
  ::unlink(name.c_str());
  return {in, out};
}

Outlet pipe_ends() {
  std::array<int, 2> ends{};
  REQUIRE(::pipe(ends.data()) == 0);
  return {ends[1], ends[0]};
}

Outlet unix_sockets(int flags) {
  std::array<int, 2> ends{};
  REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM | flags, 0, ends.data()) == 0);
  return {ends[0], ends[1]};
}

Outlet tcp_sockets() {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* const name = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const int listener = ::socket(AF_INET, SOCK_STREAM, 0);
  const int in = ::socket(AF_INET, SOCK_STREAM, 0);
  REQUIRE((::bind(listener, name, size) == 0 && ::listen(listener, 1) == 0 &&
           ::getsockname(listener, name, &size) == 0 && ::connect(in, name, size) == 0));
  return {in, ::accept(listener, nullptr, nullptr)};
}

/// Gives the outlet the number 2, before or after a context is made. Returns what it holds after an error was logged.
std::string after_logging_to(const Outlet& outlet, int flags, bool is_before_context) {
  const int saved = ::dup(STDERR_FILENO);
  if (is_before_context) ::dup3(outlet.in, STDERR_FILENO, flags);
  Worker worker{Context()};
  if (!is_before_context) ::dup3(outlet.in, STDERR_FILENO, flags);
  log_an_error(worker);
  ::dup2(saved, STDERR_FILENO);
  return outlet.text();
}

}  // namespace

TEST_CASE("no descriptor of a connection takes the number of a closed standard stream") {
  enum class Moment { before_context, before_worker, before_listening, before_connecting };
  for (const Moment moment :
       {Moment::before_context, Moment::before_worker, Moment::before_listening, Moment::before_connecting}) {
    CAPTURE(static_cast<int>(moment));
    in_own_process([&] {
      std::optional<StreamsClosed> closed;
      if (moment == Moment::before_context) closed.emplace();
      const Context context;
      if (moment == Moment::before_worker) closed.emplace();
      Worker worker(context);
      if (moment == Moment::before_listening) closed.emplace();
      Listener listener = worker.listen("127.0.0.1:0");
      if (moment == Moment::before_connecting) closed.emplace();
      Endpoint near = worker.connect(listener.address()).get();
      Endpoint far = listener.accept().get();
      const Memory segment = context.allocate(4096, {.kind = MemoryKind::shared});
      log_an_error(worker);
      int stray_writes = 0;
      for (int fd = 0; fd < 3; ++fd) stray_writes += ::write(fd, "a stray printf\n", 15) >= 0 ? 1 : 0;
      // This replaces whatever has those numbers, as a daemon's late redirection does.
      closed.reset();
      CHECK(stray_writes == 0);
      CHECK(carries_messages(near, far));
    });
  }
}

TEST_CASE("a file that the program opens after its context does not become a closed standard stream") {
  in_own_process([] {
    std::optional<StreamsClosed> closed(std::in_place);
    const Context context;
    const int file = ::open("/dev/null", O_RDWR);
    const int flags = ::fcntl(STDOUT_FILENO, F_GETFD);
    closed.reset();
    CHECK(file > STDERR_FILENO);
    CHECK(flags == FD_CLOEXEC);
  });
}

TEST_CASE("the log stays out of the program's own socket or file that has the number 2") {
  in_own_process([] {
    for (const bool is_before_context : {true, false}) {
      CAPTURE(is_before_context);
      CHECK(after_logging_to(tcp_sockets(), 0, is_before_context) == "");
      CHECK(after_logging_to(unix_sockets(0), 0, is_before_context) == "");
      CHECK(after_logging_to(unix_sockets(0), O_CLOEXEC, is_before_context) == "");
      CHECK(after_logging_to(pipe_ends(), O_CLOEXEC, is_before_context) == "");
      CHECK(after_logging_to(file_with("data", O_RDWR), 0, is_before_context) == "data");
      CHECK(after_logging_to(file_with("data", O_WRONLY | O_APPEND), O_CLOEXEC, is_before_context) == "data");
      const int counter = ::eventfd(0, 0);
      CHECK(after_logging_to({counter, counter}, 0, is_before_context) == "");
    }
  });
}

TEST_CASE("the log follows standard error to a file, a pipe or the journal's socket") {
  in_own_process([] {
    const Mentions line{"] error: an exception left a posted job"};
    for (const bool is_before_context : {true, false}) {
      CAPTURE(is_before_context);
      CHECK(after_logging_to(file_with("earlier\n", O_WRONLY | O_APPEND), 0, is_before_context) == line);
      CHECK(after_logging_to(file_with("earlier\n", O_RDWR | O_APPEND), 0, is_before_context) == line);
      CHECK(after_logging_to(file_with("", O_RDWR), 0, is_before_context) == line);
      CHECK(after_logging_to(pipe_ends(), 0, is_before_context) == line);
      const Outlet journal = unix_sockets(0);
      const int output = ::dup(STDOUT_FILENO);
      ::dup2(journal.in, STDOUT_FILENO);
      const std::string text = after_logging_to(journal, 0, is_before_context);
      ::dup2(output, STDOUT_FILENO);
      CHECK(text == line);
    }
  });
}

TEST_CASE("the log goes to an inherited standard error of any kind") {
  const Outlet outlet = unix_sockets(SOCK_NONBLOCK);
  in_own_process([&] {
    const std::string program = std::filesystem::read_symlink("/proc/self/exe");
    ::dup2(outlet.in, STDERR_FILENO);
    ::execl(program.c_str(), program.c_str(), "--test-case=logging raises no signal*", "--quiet", nullptr);
    FAIL("cannot run ", program);
  });
  CHECK(outlet.text() == Mentions{"for the log"});
}

TEST_CASE("logging raises no signal, and takes none of the program's") {
  in_own_process([] {
    Worker worker{Context()};
    log_an_error(worker);
    const int saved = ::dup(STDERR_FILENO);
    for (const int number : {SIGPIPE, SIGXFSZ}) std::signal(number, SIG_DFL);

    const Outlet full_file = file_with("data", O_WRONLY | O_APPEND);
    rlimit limit{};
    ::getrlimit(RLIMIT_FSIZE, &limit);
    const rlimit small{.rlim_cur = 4, .rlim_max = limit.rlim_max};
    ::dup2(full_file.in, STDERR_FILENO);
    ::setrlimit(RLIMIT_FSIZE, &small);
    log_an_error(worker);
    ::setrlimit(RLIMIT_FSIZE, &limit);

    const Outlet broken = pipe_ends();
    ::close(broken.out);
    ::dup2(broken.in, STDERR_FILENO);
    log_an_error(worker);

    sigset_t signals;
    sigset_t mask;
    ::sigemptyset(&signals);
    ::sigaddset(&signals, SIGPIPE);
    ::pthread_sigmask(SIG_BLOCK, &signals, &mask);
    ::raise(SIGPIPE);
    log_an_error(worker);
    ::sigpending(&signals);
    ::dup2(saved, STDERR_FILENO);
    CHECK(::sigismember(&mask, SIGPIPE) == 0);
    CHECK(::sigismember(&signals, SIGPIPE) == 1);
  });
}

TEST_CASE("a log handler that throws does not make the library print to a socket") {
  in_own_process([] {
    const Outlet outlet = tcp_sockets();
    Worker worker(Context(Settings::load(), [](LogLevel, std::string_view) { throw std::runtime_error("no room"); }));
    const int saved = ::dup(STDERR_FILENO);
    ::dup2(outlet.in, STDERR_FILENO);
    log_an_error(worker);
    ::dup2(saved, STDERR_FILENO);
    CHECK(outlet.text() == "");
  });
}

TEST_CASE("a connection needs no working folder, file mode or signal") {
  in_own_process([] {
    std::string folder = std::filesystem::temp_directory_path() / "heddle-XXXXXX";
    REQUIRE((::mkdtemp(folder.data()) && ::chdir(folder.c_str()) == 0 && ::rmdir(folder.c_str()) == 0));
    ::umask(0777);
    std::signal(SIGCHLD, SIG_IGN);
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, nullptr);
    CHECK(can_talk_to_itself());
  });
}

TEST_CASE("a connection can be made after the main thread has ended") {
  in_own_process([] {
    std::thread([] {
      // The process's entries go with its first thread.
      while (::access("/proc/self/exe", F_OK) == 0) std::this_thread::sleep_for(1ms);
      CHECK(thrown_by([] { CHECK(can_talk_to_itself()); }) == Code::ok);
      die();
    }).detach();
    // Not pthread_exit, whose unwinding the test's own frames would catch.
    ::syscall(SYS_exit, 0);
  });
}

}  // namespace heddle::test
