#include "base/socket.hpp"

#include <fcntl.h>
#include <pthread.h>

#include <cerrno>
#include <mutex>
#include <unordered_set>

#include "base/failure.hpp"
#include "common/descriptor.hpp"

namespace heddle::detail {
namespace {

/// A fork waits for the lock, so it never sees a socket that is open and not listed.
struct OpenSockets {
  static OpenSockets& get() {
    static OpenSockets& sockets = []() -> OpenSockets& {
      auto* made = new OpenSockets;
      instance = made;
      ::pthread_atfork([] { instance->mutex.lock(); }, [] { instance->mutex.unlock(); }, &replace_with_duds);
      return *made;
    }();
    return sockets;
  }

  /// The numbers stay taken, because the child's copies of our handles may yet close them.
  static void replace_with_duds() noexcept {
    for (const int fd : instance->numbers) {
      const Descriptor dud = Descriptor::any();
      if (!dud || ::dup3(dud.get(), fd, O_CLOEXEC) < 0) ::close(fd);
    }
    instance->mutex.unlock();
  }

  static inline OpenSockets* instance = nullptr;
  std::mutex mutex;
  std::unordered_set<int> numbers;
};

}  // namespace

template <class Create>
Socket Socket::make(Create create, int& error) {
  OpenSockets& sockets = OpenSockets::get();
  Socket socket;
  const std::lock_guard lock(sockets.mutex);
  // Beforehand, or another thread's printf could reach the peer before the socket has left that number.
  reserve_standard_descriptors();
  Descriptor made(create());
  error = made ? 0 : errno;
  if (made) sockets.numbers.insert(made.get());
  socket.descriptor_ = std::move(made);
  return socket;
}

Socket::~Socket() {
  if (!descriptor_) return;
  const std::lock_guard lock(OpenSockets::instance->mutex);
  OpenSockets::instance->numbers.erase(descriptor_.get());
  descriptor_ = {};
}

Socket Socket::open(int family) {
  int error = 0;
  Socket socket = make([&] { return ::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); }, error);
  if (!socket) throw Error(system_failure(error, "cannot open a socket"));
  return socket;
}

Socket Socket::accept(sockaddr_storage& peer, int& error) const {
  socklen_t size = sizeof peer;
  return make([&] { return ::accept4(get(), reinterpret_cast<sockaddr*>(&peer), &size, SOCK_NONBLOCK | SOCK_CLOEXEC); },
              error);
}

}  // namespace heddle::detail
