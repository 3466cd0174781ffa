#include "liveness.hpp"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "common/tcp_info.hpp"

namespace heddle::tcp {
namespace {

using namespace std::chrono_literals;

/// TCP_RTO_MAX_MS, of Linux 6.15. Without it, the probes of a full window come to be two minutes apart.
constexpr int longest_backoff = 44;

void set_option(int socket, int name, long value) noexcept {
  const int number = static_cast<int>(value);
  ::setsockopt(socket, IPPROTO_TCP, name, &number, sizeof number);
}

int queued(int socket, unsigned long request) noexcept {
  int bytes = 0;
  ::ioctl(socket, request, &bytes);
  return bytes;
}

}  // namespace

void Liveness::prepare(int socket) const noexcept {
  const long idle = std::max(timeout_ / 2 / 1s, 1L);
  const long interval = std::max(between_looks() / 1s, 1L);
  set_option(socket, TCP_USER_TIMEOUT, 0);
  set_option(socket, TCP_KEEPIDLE, idle);
  set_option(socket, TCP_KEEPINTVL, interval);
  set_option(socket, TCP_KEEPCNT, std::max((timeout_ / 1s - idle) / interval, 1L));
  set_option(socket, longest_backoff, std::clamp<std::chrono::milliseconds>(timeout_ / 4, 1s, 120s).count());
}

Delivery Liveness::look(int socket) const noexcept {
  if (queued(socket, SIOCOUTQ) == 0) return Delivery::done;
  const tcp_info info = tcp_info_of(socket);
  const std::chrono::milliseconds silence(std::min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv));
  // The first try may be on its way.
  const bool has_asked = std::max(info.tcpi_retransmits, info.tcpi_probes) >= 2;
  return has_asked && silence >= timeout_ - between_looks() ? Delivery::unanswered : Delivery::under_way;
}

bool has_unsent(int socket) noexcept { return queued(socket, SIOCOUTQNSD) != 0; }

bool has_sent(int socket, std::chrono::nanoseconds time) noexcept {
  const tcp_info info = tcp_info_of(socket);
  // A cut link is sent to again, and a stopped process's kernel acknowledges a trickle.
  return std::chrono::milliseconds(std::max(info.tcpi_last_data_sent, info.tcpi_last_ack_recv)) < time &&
         has_unsent(socket);
}

bool has_moved(int socket, std::chrono::nanoseconds time) noexcept {
  return std::chrono::milliseconds(tcp_info_of(socket).tcpi_last_data_recv) < time || has_sent(socket, time);
}

void wake_when_all_is_sent(int socket) noexcept { set_option(socket, TCP_NOTSENT_LOWAT, 1); }

}  // namespace heddle::tcp
