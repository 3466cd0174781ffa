#include "preload/node.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <rdma/ib_user_verbs.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "gpu/controls.hpp"
#include "preload/registers.hpp"
#include "preload/slots.hpp"

namespace softnic {
namespace {

constinit Slots<Node, 1024> nodes;

template <class T>
T read_at(std::span<const char> request, size_t offset) {
  T value{};
  if (offset + sizeof value <= request.size()) std::memcpy(&value, &request[offset], sizeof value);
  return value;
}

// A plain command counts 4-byte words and starts with its reply's address. An extended one has a second header, which
// holds that address, and counts 8-byte words.
std::span<char> response_buffer(std::span<const char> request) {
  const auto header = read_at<ib_uverbs_cmd_hdr>(request, 0);
  auto* address = reinterpret_cast<char*>(read_at<uint64_t>(request, sizeof header));
  if (!(header.command & IB_USER_VERBS_CMD_FLAG_EXTENDED)) return {address, header.out_words * size_t{4}};
  const auto extension = read_at<ib_uverbs_ex_cmd_hdr>(request, sizeof header);
  return {address, (header.out_words + extension.provider_out_words) * size_t{8}};
}

/// Faults a region's pages in, as pinning would, and fails where that would.
int check_pages(const ib_uverbs_reg_mr& request) {
  if (request.length == 0 || request.access_flags & IBV_ACCESS_ON_DEMAND) return 0;
  if (request.start + request.length < request.start) return EINVAL;
  // The kernel cannot know which rights a window will get.
  return fault_in(request.start, request.length, request.access_flags & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND));
}

// Not fstat, which we replace.
bool identify(int fd, struct stat& status) { return fstatat(fd, "", &status, AT_EMPTY_PATH) == 0; }

class Locked {
 public:
  explicit Locked(pthread_mutex_t& mutex) : mutex_(mutex) { pthread_mutex_lock(&mutex_); }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked() { pthread_mutex_unlock(&mutex_); }

 private:
  pthread_mutex_t& mutex_;
};

}  // namespace

int fault_in(uint64_t start, uint64_t length, bool writes) {
  const uint64_t slack = start % page_size();
  void* first = reinterpret_cast<void*>(start - slack);
  // Before Linux 5.14 only holes can be found this way, not missing rights.
  const bool can_populate = madvise(nullptr, 0, MADV_POPULATE_READ) == 0;
  const int result = can_populate ? madvise(first, length + slack, writes ? MADV_POPULATE_WRITE : MADV_POPULATE_READ)
                                  : msync(first, length + slack, MS_ASYNC);
  return result == 0 ? 0 : EFAULT;
}

bool on_fabric() { return std::getenv(fabric_variable) != nullptr; }

bool doorbells_trapped() {
  const char* mode = std::getenv(doorbells_variable);
  return can_trap && mode && std::strcmp(mode, "trap") == 0;
}

int Node::open(unsigned index) {
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] { pthread_atfork(nullptr, nullptr, disconnect_all); });

  Descriptor file = Descriptor::keeping_number(memfd_create("uverbs", MFD_CLOEXEC));
  if (!file) return -1;
  Node* node = nodes.claim([](Node& candidate) {
    int expected = vacant;
    return candidate.tag_.compare_exchange_strong(expected, reserved);
  });
  const int error = node ? node->connect(index, file.get()) : EMFILE;
  if (error == 0) {
    node->tag_ = file.get() + 1;
    return file.release();
  }
  if (node) node->close();
  file = {};
  errno = error;
  return -1;
}

Node* Node::find(int fd) {
  if (fd < 0) return nullptr;
  for (Node& node : nodes.used()) {
    // The number may have passed to another file without our close, by dup2 or close_range.
    struct stat status;
    if (node.tag_ - 1 == fd && identify(fd, status) && status.st_dev == node.device_ && status.st_ino == node.inode_) {
      return &node;
    }
  }
  return nullptr;
}

// A child that kept the sockets would keep a dead parent's objects alive, and could take its replies.
void Node::disconnect_all() {
  forget_all_pages();
  for (Node& node : nodes.used()) {
    node.socket_ = {};
    node.calling_ = PTHREAD_MUTEX_INITIALIZER;
  }
}

int Node::connect(unsigned index, int file) {
  index_ = index;
  opener_ = getpid();
  struct stat status;
  if (ftruncate(file, static_cast<off_t>(shared_file_size())) != 0 || !identify(file, status)) return errno;
  device_ = status.st_dev;
  inode_ = status.st_ino;
  shared_ = SharedFile{file};
  if (!shared_) return ENOMEM;

  // Not /proc/self, which has no memory once the main thread has ended.
  const Descriptor memory = Descriptor::keeping_number(::open("/proc/thread-self/mem", O_RDWR | O_CLOEXEC));
  if (!memory) return errno;
  socket_ = Descriptor::keeping_number(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  if (!socket_) return errno;
  sockaddr_un address{.sun_family = AF_UNIX};
  std::snprintf(address.sun_path, sizeof address.sun_path, "%s", std::getenv(fabric_variable));
  if (TEMP_FAILURE_RETRY(::connect(socket_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address)) != 0) {
    return ENODEV;
  }
  const Message message{.kind = MessageKind::open, .queue = index, .value = doorbells_trapped()};
  return call(message, 0, std::array{memory.get(), file}, {});
}

void Node::close() {
  if (socket_ && opener_ != getpid()) return;  // A child of vfork, which shares this object with its parent.
  forget_pages(*this);
  if (socket_) {
    // The launcher closes its end once it has let go of our memory, which the program may then reuse.
    shutdown(socket_.get(), SHUT_WR);
    char byte = 0;
    TEMP_FAILURE_RETRY(recv(socket_.get(), &byte, sizeof byte, 0));
  }
  socket_ = {};
  unclaimed_events_ = {};
  shared_ = {};
  tag_ = vacant;
}

int Node::command(std::span<const char> request) {
  if (opener_ != getpid()) return EACCES;
  Message message{.kind = MessageKind::command};
  if (request.size() < sizeof(ib_uverbs_cmd_hdr) || request.size() > message.body.size()) return EINVAL;
  std::ranges::copy(request, message.body.begin());

  const uint32_t command = read_at<ib_uverbs_cmd_hdr>(request, 0).command;
  if (command == IB_USER_VERBS_CMD_REG_MR) {
    const auto region = read_at<ib_uverbs_reg_mr>(request, sizeof(ib_uverbs_cmd_hdr));
    const int error = check_pages(region);
    if (error != 0) return error == EFAULT ? register_peer_memory(region, response_buffer(request)) : error;
  }
  if (command != IB_USER_VERBS_CMD_GET_CONTEXT && command != IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL) {
    return call(message, request.size(), {}, response_buffer(request));
  }

  // These two return a descriptor to read events from.
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return errno;
  Descriptor read_end = Descriptor::keeping_number(ends[0]);
  const Descriptor write_end = Descriptor::keeping_number(ends[1]);
  message.value = static_cast<uint32_t>(read_end.get());
  const int error = call(message, request.size(), std::array{write_end.get()}, response_buffer(request));
  if (error == 0) (void)read_end.release();
  return error;
}

int Node::register_dmabuf(const DmabufRegistration& registration, int dmabuf, std::span<char> response) {
  if (opener_ != getpid()) return EACCES;
  const struct {
    ib_uverbs_cmd_hdr header;
    DmabufRegistration registration;
  } request{{.command = DmabufRegistration::command}, registration};
  Message message{.kind = MessageKind::command};
  std::memcpy(message.body.data(), &request, sizeof request);
  const bool is_open = fcntl(dmabuf, F_GETFD) >= 0;
  return call(message, sizeof request, {&dmabuf, is_open ? 1U : 0U}, response);
}

/// As a peer memory module does, it asks the GPU's driver for pages that the kernel could not pin.
int Node::register_peer_memory(const ib_uverbs_reg_mr& request, std::span<char> response) {
  void* driver = std::getenv(gpu::gpus_variable) ? dlopen(gpu::driver_name, RTLD_NOW | RTLD_NOLOAD) : nullptr;
  const auto* controls = static_cast<const gpu::Controls*>(driver ? dlsym(driver, gpu::controls_symbol) : nullptr);
  const Descriptor pages = Descriptor::keeping_number(controls ? controls->pin(request.start, request.length) : -1);
  if (!pages) return EFAULT;
  return register_dmabuf({.offset = request.start % page_size(),
                          .length = request.length,
                          .iova = request.hca_va,
                          .pd_handle = request.pd_handle,
                          .access = request.access_flags,
                          .is_peer_memory = true},
                         pages.get(), response);
}

void Node::ring(MessageKind doorbell, uint32_t queue, uint32_t value) const {
  send({.kind = doorbell, .queue = queue, .value = value}, 0);
}

void Node::violation(const char* format, ...) const {
  Message message{.kind = MessageKind::violation};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message.body.data(), message.body.size(), format, arguments);
  va_end(arguments);
  send(message, std::strlen(message.body.data()));
}

bool Node::send(const Message& message, size_t body_size, std::span<const int> descriptors) const {
  iovec vector{const_cast<Message*>(&message), message_header_size + body_size};
  msghdr header{.msg_iov = &vector, .msg_iovlen = 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(2 * sizeof(int))> control{};
  if (!descriptors.empty()) {
    header.msg_control = control.data();
    header.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
    auto* rights = reinterpret_cast<cmsghdr*>(control.data());
    rights->cmsg_len = CMSG_LEN(descriptors.size_bytes());
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), descriptors.data(), descriptors.size_bytes());
  }
  // A bare system call, because a doorbell must not become a cancellation point.
  return TEMP_FAILURE_RETRY(syscall(SYS_sendmsg, socket_.get(), &header, MSG_NOSIGNAL)) > 0;
}

int Node::call(const Message& message, size_t body_size, std::span<const int> descriptors, std::span<char> response) {
  const Locked locked{calling_};
  if (!send(message, body_size, descriptors)) return EIO;
  Reply reply{};
  // NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): the lock is what pairs a reply with its request.
  const ssize_t size = TEMP_FAILURE_RETRY(recv(socket_.get(), &reply, sizeof reply, 0));
  if (size < static_cast<ssize_t>(reply_header_size)) return EIO;
  if (reply.error != 0) return reply.error;
  // The caller's structs may be older or newer than ours.
  std::ranges::fill(response, 0);
  std::copy_n(reply.body.begin(), std::min(response.size(), reply.body.size()), response.begin());
  return 0;
}

}  // namespace softnic
