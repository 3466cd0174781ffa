// The state in which the plugin finds a process.
#include <doctest/doctest.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <thread>

#include "child.hpp"
#include "rig.hpp"

using namespace rig;

namespace {

// The receiver does not poll until its socket is full, and then the sender does not.
void check_completed_sends_arrive() {
  Node a;
  Node b;
  const Pair pair = join(a, b);
  const std::string message = pattern(4000, 0);
  for (size_t i = 0; i < 8192 && pair.dialler.try_send(message) == HEDDLE_OK; ++i) a.poll();
  a.stopped = true;
  until([&] { return pair.listener.messages.size() >= pair.dialler.completed; });
  a.stopped = false;
  until([&] { return pair.dialler.is_idle(); });
  EXPECT(pair.dialler.completed > 0 && pair.dialler.returned == 0);
}

}  // namespace

TEST_SUITE_BEGIN("start-up");

TEST_CASE("a completed send needs no more polling, though something else has started libfabric") {
  for (const char* endpoint : {"msg", "rdm"}) {
    CAPTURE(std::string{endpoint});
    CHECK(passes_in_child({{"HEDDLE_OFI_ENDPOINT", endpoint}}, [] {
      start_libfabric_first();
      check_completed_sends_arrive();
    }));
  }
}

TEST_CASE("a send need not wait for its receiver, where the plugin has started libfabric") {
  CHECK(passes_in_child({}, [] {
    Node a;
    Node b;
    Link& link = join(a, b).dialler;
    b.stopped = true;
    link.send("hello");
    until([&] { return link.completed == 1; });
  }));
}

TEST_CASE("a list of variables that another thread is reading is neither changed nor freed") {
  // Adding one makes the list libc's own, to grow and free.
  CHECK(passes_in_child({{"OFI_TEST_ADDED", "1"}}, [] {
    plugin();
    char** const list = environ;
    std::vector<char*> entries;
    for (char** entry = list; *entry != nullptr; ++entry) entries.push_back(*entry);
    list_devices();
    EXPECT(environ == list && std::equal(entries.begin(), entries.end(), list) && list[entries.size()] == nullptr);
  }));
}

TEST_CASE("descriptors close on exec after the main thread has ended") {
  CHECK(passes_in_child({}, [] {
    std::thread{[] {
      until([] { return ::access("/proc/self/fd/1", F_OK) != 0; });
      const std::set<int> before = inheritable_descriptors();
      Node a;
      Node b;
      exchange(join(a, b));
      EXPECT(inheritable_descriptors() == before);
      ::_exit(0);
    }}.detach();
    ::syscall(SYS_exit, 0);  // pthread_exit would unwind into the test runner
  }));
}

TEST_CASE("a child that is forked while libfabric is being set up gets an error, and does not hang") {
  CHECK(passes_in_child({}, [] {
    static const Host plain;
    Host host;
    // Settings are read during the set-up, as another thread might fork.
    host.setting = [](const heddle_host*, const char* key) {
      EXPECT(passes_in_child({}, [] {
        ::alarm(10);
        heddle_error error{};
        EXPECT(plugin().list_devices(&plain, nullptr, nullptr, &error) == HEDDLE_FAILED);
        EXPECT(std::strstr(error.message, "forked") != nullptr);
      }));
      return plain.setting(&plain, key);
    };
    list_devices(host);
  }));
}

TEST_CASE("a disconnect during a read harms no other connection when no descriptor is left") {
  CHECK(passes_in_child({}, [] {
    Node a;
    Node b;
    const Pair other = join(a, b);
    Link& doomed = join(a, b).dialler;
    const Memory remote{b, std::string(size_t{16} << 20, 'r'), HEDDLE_ACCESS_REMOTE_READ};
    Memory sink{a, std::string(size_t{16} << 20, '.'), HEDDLE_ACCESS_LOCAL_WRITE};
    doomed.read(sink, remote.key());
    until([&] { return sink.view().front() == 'r'; });
    const rlimit none{};
    EXPECT(::setrlimit(RLIMIT_NOFILE, &none) == 0);
    doomed.disconnect();
    until([&] { return doomed.released; });
    for (int i = 0; i < 4; ++i) other.dialler.read(sink, remote.key());
    until([&] { return other.dialler.is_idle(); });
    EXPECT(other.dialler.completed == 4 && sink.view() == remote.view());
  }));
}

TEST_SUITE_END();
