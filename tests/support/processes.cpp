#include "support/processes.hpp"

#include <doctest/doctest.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <thread>

namespace heddle::test {
namespace {

using namespace std::chrono_literals;

std::atomic<bool> a_check_failed = false;

/// A child has its own copy of doctest's counts, which would be lost with it.
class FailureListener : public doctest::IReporter {
 public:
  explicit FailureListener(const doctest::ContextOptions&) {}
  void log_assert(const doctest::AssertData& data) override {
    if (data.m_failed) a_check_failed = true;
  }
  void log_message(const doctest::MessageData& data) override {
    if ((data.m_severity & doctest::assertType::is_warn) == 0) a_check_failed = true;
  }
  void report_query(const doctest::QueryData&) override {}
  void test_run_start() override {}
  void test_run_end(const doctest::TestRunStats&) override {}
  void test_case_start(const doctest::TestCaseData&) override {}
  void test_case_reenter(const doctest::TestCaseData&) override {}
  void test_case_end(const doctest::CurrentTestCaseStats&) override {}
  void test_case_exception(const doctest::TestCaseException&) override {}
  void subcase_start(const doctest::SubcaseSignature&) override {}
  void subcase_end() override {}
  void test_case_skipped(const doctest::TestCaseData&) override {}
};
REGISTER_LISTENER("failures", 1, FailureListener);

pid_t start(const ProcessBody& body, int line, int other_line) {
  std::cout.flush();
  const pid_t child = ::fork();
  if (child != 0) return child;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::close(other_line);
  a_check_failed = false;
  // A failed check often leads to a hang, and the child is then killed.
  std::cout << std::unitbuf;
  // With --abort-after a CHECK would throw, and so free the buffers of detached operations.
  const_cast<doctest::ContextOptions*>(doctest::getContextOptions())->abort_after = 0;
  try {
    body(line);
  } catch (const std::exception& error) {
    std::cout << "ERROR: exception: " << error.what() << "\n";
    a_check_failed = true;
  } catch (...) {
    a_check_failed = true;
  }
  std::exit(a_check_failed ? 1 : 0);  // not _exit, so that leak checkers and coverage get their turn
}

// Tells `die` from the kernel's own SIGKILL when memory runs out. Nothing handles it, and it dumps no core.
int death_signal() { return SIGRTMAX - 1; }

std::chrono::seconds patience() {
  const char* given = std::getenv("HEDDLE_TEST_SECONDS");
  const int seconds = given ? std::atoi(given) : 0;
  return seconds > 0 ? std::chrono::seconds(seconds) : std::chrono::minutes(sized(60, 2));
}

std::string fault_of(int status) {
  if (WIFSIGNALED(status))
    return WTERMSIG(status) == death_signal() ? "" : "got signal " + std::to_string(WTERMSIG(status));
  return WEXITSTATUS(status) == 0 ? "" : "failed";
}

}  // namespace

std::string run_processes(const ProcessBody& first, const ProcessBody& second) {
  std::array<int, 2> lines{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, lines.data()) != 0) return "socketpair failed";
  std::array children = {start(first, lines[0], lines[1]), start(second, lines[1], lines[0])};
  for (const int line : lines) ::close(line);

  std::string faults = children[0] < 0 || children[1] < 0 ? "fork failed. " : "";
  auto deadline = std::chrono::steady_clock::now() + patience();
  while (children[0] > 0 || children[1] > 0) {
    std::this_thread::sleep_for(5ms);
    const auto now = std::chrono::steady_clock::now();
    for (pid_t& child : children) {
      int status = 0;
      const bool is_late = now > deadline;
      if (child > 0 && is_late) ::kill(child, SIGKILL);
      if (child <= 0 || ::waitpid(child, &status, is_late ? 0 : WNOHANG) != child) continue;
      child = 0;
      const std::string fault = is_late ? "did not finish" : fault_of(status);
      if (fault.empty()) continue;
      faults += (&child == children.data() ? "the first process " : "the second process ") + fault + ". ";
      deadline = std::min(deadline, now + 2s);
    }
  }
  return faults;
}

std::size_t sized(std::size_t full, std::size_t quick) { return std::getenv("HEDDLE_TEST_FULL_SIZE") ? full : quick; }

std::size_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), std::filesystem::directory_iterator());
}

void die() {
  std::cout.flush();
  if (!a_check_failed) ::raise(death_signal());
  ::_exit(1);
}

}  // namespace heddle::test
