#pragma once

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <exception>

#include "common/descriptor.hpp"
#include "rig.hpp"

namespace rig {

/// One end of a link between a parent and its child.
struct Channel {
  template <class T>
  void send(const T& value) const {
    require(write(socket.get(), &value, sizeof value) == sizeof value, "writing to the other process");
  }

  template <class T>
  T receive() const {
    T value{};
    require(read(socket.get(), &value, sizeof value) == sizeof value, "reading from the other process");
    return value;
  }

  heddle::Descriptor socket;
};

/// A forked process, which exits 1 if its body throws, and is killed with this object.
class Child {
 public:
  template <class Body>
  explicit Child(Body body) {
    std::array<int, 2> ends{};
    require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) == 0, "socketpair");
    channel.socket = heddle::Descriptor{ends[0]};
    const Channel parent{heddle::Descriptor{ends[1]}};
    pid_ = fork();
    require(pid_ >= 0, "fork");
    if (pid_ != 0) return;
    channel = {};
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    try {
      body(parent);
    } catch (const std::exception&) {
      _exit(1);
    }
    _exit(0);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { kill(); }

  void stop() const {
    ::kill(pid_, SIGSTOP);
    waitpid(pid_, nullptr, WUNTRACED);
  }

  void kill() {
    if (pid_ == 0) return;
    ::kill(pid_, SIGKILL);
    wait();
  }

  /// The exit status, or 128 plus the signal.
  int wait() {
    int status = 0;
    waitpid(std::exchange(pid_, 0), &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }

  Channel channel;

 private:
  pid_t pid_ = 0;
};

}  // namespace rig
