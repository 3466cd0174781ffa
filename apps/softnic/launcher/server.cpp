#include "launcher/server.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include <algorithm>

#include "kernel/call.hpp"
#include "launcher/control.hpp"
#include "nic/completions.hpp"
#include "nic/doorbells.hpp"
#include "nic/sends.hpp"

namespace softnic {
namespace {

using namespace std::chrono_literals;

constexpr int messages_per_turn = 64;
constexpr Clock::duration shortest_poll_interval = 20us;
constexpr Clock::duration longest_poll_interval = 2ms;
constexpr Clock::duration traffic_update_interval = 100ms;

[[noreturn]] void fail(const std::string& what) { throw std::system_error(errno, std::generic_category(), what); }

struct Received {
  Message message;
  ssize_t size;  ///< As recvmsg gives it.
  std::array<Descriptor, 2> descriptors;

  std::string_view text() const { return {body().data(), body().size()}; }
  std::span<const char> body() const { return {message.body.data(), static_cast<size_t>(size) - message_header_size}; }
};

Received receive(int socket) {
  Received received;
  iovec vector{&received.message, sizeof received.message};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(2 * sizeof(int))> control;
  msghdr header{.msg_iov = &vector, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
  received.size = recvmsg(socket, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (received.size <= 0) return received;
  if (header.msg_flags & MSG_CTRUNC) throw std::runtime_error("out of descriptors; raise the hard limit (ulimit -Hn)");
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&header)) {
    std::array<int, 2> numbers{-1, -1};
    std::memcpy(numbers.data(), CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
    received.descriptors = {Descriptor{numbers[0]}, Descriptor{numbers[1]}};
  }
  return received;
}

void answer(int socket, int error, Bytes body = {}) {
  Reply reply{.error = error};
  body = body.first(std::min(body.size(), reply.body.size()));
  std::ranges::copy(body, std::as_writable_bytes(std::span{reply.body}).begin());
  send(socket, &reply, reply_header_size + body.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

void answer_control_request(Nic& nic, pid_t process, int socket, const Received& received) try {
  const std::string text = run_control_request(nic, process, received.message.kind, received.text());
  answer(socket, 0, std::as_bytes(std::span{text}));
} catch (const std::invalid_argument& refusal) {
  answer(socket, EINVAL, std::as_bytes(std::span{std::string_view{refusal.what()}}));
}

void handle(Nic& nic, Context& context, int socket, Received& received) {
  const Message& message = received.message;
  switch (message.kind) {
    case MessageKind::open:
      if (context.device || message.queue >= nic.devices.size()) return answer(socket, ENODEV);
      context.device = &nic.devices[message.queue];
      context.memory = Memory{std::move(received.descriptors[0])};
      context.shared = SharedFile{received.descriptors[1].get()};
      context.trapped = message.value != 0;
      return answer(socket, context.shared ? 0 : ENOMEM);
    case MessageKind::command: {
      if (!context.shared) return answer(socket, EINVAL);
      if (!context.trapped) poll_doorbells(nic, context);  // They were rung before this command.
      Call call{nic, context, std::as_bytes(received.body()), std::move(received.descriptors[0]), message.value};
      const int error = run_command(call);
      return answer(socket, error, call.response);
    }
    case MessageKind::send_doorbell:
      if (Qp* qp = nic.qps.find(context, message.queue - first_qp_number)) {
        ring_send_queue(nic, *qp, static_cast<uint16_t>(message.value));
      }
      return;
    case MessageKind::arm_doorbell:
      if (Cq* cq = nic.cqs.find(context, message.queue - first_cq_number)) arm_cq(nic, *cq, message.value);
      return;
    case MessageKind::violation: return nic.report.violation(context.process, received.text());
    case MessageKind::set_fault:
    case MessageKind::count_bytes: return answer_control_request(nic, context.process, socket, received);
  }
}

}  // namespace

Server::Server(Nic& nic, const std::filesystem::path& socket)
    : nic_(nic), listener_(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  socket.string().copy(address.sun_path, sizeof address.sun_path - 1);
  if (!listener_ || bind(listener_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener_.get(), SOMAXCONN) != 0) {
    fail("cannot listen on " + socket.string());
  }
}

void Server::run_until_readable(int descriptor) {
  while (!wait(descriptor, advance())) drop_closed_clients();
}

void Server::finish() {
  // Bounded, because a process that outlives the command may go on sending.
  constexpr int most_messages = 4096;
  for (Client& client : clients_) {
    for (int count = 0; count < most_messages && serve(client);) ++count;
  }
}

/// Does what is due, and returns when more will be.
Time Server::advance() {
  const Time next_poll = poll_untrapped();
  deliver_notices(nic_);
  const Time next_turn = run_queue_pairs(nic_);
  return std::min({next_poll, next_turn, deliver_notices(nic_), show_traffic()});
}

Time Server::show_traffic() {
  if (std::ranges::none_of(nic_.devices, &Device::has_new_traffic)) return never;
  const Time now = Clock::now();
  if (now < next_traffic_update_) return next_traffic_update_;
  next_traffic_update_ = now + traffic_update_interval;
  for (Device& device : nic_.devices) {
    if (std::exchange(device.has_new_traffic, false)) nic_.on_traffic(device);
  }
  return never;
}

Time Server::poll_untrapped() {
  const Time now = Clock::now();
  bool any = false;
  for (Client& client : clients_) {
    if (client.context.trapped || !client.context.shared) continue;
    any = true;
    if (poll_doorbells(nic_, client.context)) last_polled_doorbell_ = now;
  }
  if (!any) return never;
  return now + std::clamp((now - last_polled_doorbell_) / 8, shortest_poll_interval, longest_poll_interval);
}

/// Sleeps, and serves whoever ends the sleep. True if `descriptor` is readable.
bool Server::wait(int descriptor, Time until) {
  std::vector<pollfd> watched{{descriptor, POLLIN}, {listener_.get(), POLLIN}};
  for (const Client& client : clients_) watched.push_back({client.socket.get(), POLLIN});
  const auto left = std::chrono::nanoseconds{std::max(until - Clock::now(), Clock::duration::zero())};
  const timespec timeout{left / 1s, (left % 1s).count()};
  if (ppoll(watched.data(), watched.size(), until == never ? nullptr : &timeout, nullptr) < 0 && errno != EINTR) {
    fail("cannot wait for the fabric's processes");
  }

  auto entry = watched.begin() + 2;
  for (Client& client : clients_) {
    if ((entry++)->revents == 0) continue;
    for (int count = 0; count < messages_per_turn && serve(client);) ++count;
  }
  if (watched[1].revents) accept_client();
  return watched[0].revents != 0;
}

void Server::accept_client() {
  Descriptor socket{accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)};
  if (!socket && (errno == EAGAIN || errno == ECONNABORTED)) return;
  if (!socket) fail("cannot accept a process that opens the device");
  ucred peer{};
  socklen_t size = sizeof peer;
  getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  clients_.push_back({.socket = std::move(socket), .context = {.process = peer.pid}});
}

/// Handles one message. False if there is none.
bool Server::serve(Client& client) {
  if (client.closed) return false;
  Received received = receive(client.socket.get());
  if (received.size < 0 && errno == EAGAIN) return false;
  if (received.size < static_cast<ssize_t>(message_header_size)) {
    // However the process ended, the kernel has closed its socket.
    release_context(nic_, client.context);
    client.closed = true;
    return false;
  }
  handle(nic_, client.context, client.socket.get(), received);
  return true;
}

void Server::drop_closed_clients() {
  clients_.remove_if([](const Client& client) { return client.closed; });
}

void request_prompt_service() {
  // None of this needs a privilege, and nothing breaks where it is refused.
  prctl(PR_SET_TIMERSLACK, 1);

  // Since Linux 6.12, a task that asks for a short slice preempts others when it wakes. glibc 2.36 has no wrapper.
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
  } scheduling{.size = sizeof scheduling, .nice = getpriority(PRIO_PROCESS, 0), .runtime = 100'000};
  syscall(SYS_sched_setattr, 0, &scheduling, 0);

  // Each open device costs three descriptors or more.
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
}

}  // namespace softnic
