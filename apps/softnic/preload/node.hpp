#pragma once

#include <pthread.h>
#include <rdma/ib_user_verbs.h>
#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <span>

#include "common/descriptor.hpp"
#include "common/link.hpp"

namespace softnic {

// Here they all keep their numbers, even 0 to 2, as those of a real driver do.
using heddle::Descriptor;

/// Is this process under a launcher?
bool on_fabric();
bool doorbells_trapped();
/// Makes these bytes' pages present. Returns 0 or EFAULT.
int fault_in(uint64_t start, uint64_t length, bool writes);

/// One open uverbs node. The program's descriptor is the shared file, on which mmap just works.
class Node {
 public:
  /// Returns the program's descriptor, or -1 with errno set.
  static int open(unsigned index);
  /// Null for any other descriptor. Takes no lock: write and close are called from signal handlers.
  static Node* find(int fd);

  /// The program is about to close its descriptor.
  void close();

  /// Runs a uverbs command, and returns 0 or an errno.
  int command(std::span<const char> request);
  /// Likewise. `dmabuf` may be any number.
  int register_dmabuf(const DmabufRegistration& registration, int dmabuf, std::span<char> response);

  void ring(MessageKind doorbell, uint32_t queue, uint32_t value) const;
  __attribute__((format(printf, 2, 3))) void violation(const char* format, ...) const;

  /// Which of the host's devices this is.
  unsigned index() const { return index_; }
  const Directory& directory() const { return shared_.directory(); }
  /// The read end of the asynchronous events, from the method that makes it until the one that asks for it.
  Descriptor& unclaimed_events() { return unclaimed_events_; }

 private:
  static constexpr int vacant = 0;
  static constexpr int reserved = -1;

  static void disconnect_all();
  int register_peer_memory(const ib_uverbs_reg_mr& request, std::span<char> response);
  int connect(unsigned index, int file);
  bool send(const Message& message, size_t body_size, std::span<const int> descriptors = {}) const;
  int call(const Message& message, size_t body_size, std::span<const int> descriptors, std::span<char> response);

  std::atomic<int> tag_{vacant};  ///< The program's descriptor plus one, so that a zeroed Node is vacant.
  unsigned index_ = 0;
  pid_t opener_ = 0;
  dev_t device_ = 0;
  ino_t inode_ = 0;
  Descriptor socket_;
  Descriptor unclaimed_events_;
  SharedFile shared_;
  pthread_mutex_t calling_ = PTHREAD_MUTEX_INITIALIZER;
};

}  // namespace softnic
