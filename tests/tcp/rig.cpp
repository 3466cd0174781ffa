#include "tcp/rig.hpp"

#include <sys/uio.h>

#include <array>
#include <chrono>
#include <span>

namespace heddle::test {
namespace {

template <class T>
std::string raw(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

Wire wait_for_dialler(const Port& port) {
  for (;;) {
    if (Wire accepted = port.accept()) return accepted;
  }
}

}  // namespace

std::string frame_header(std::uint8_t kind, std::size_t length) {
  return raw(static_cast<std::uint32_t>(length << 8 | kind));
}

std::string frame(std::uint8_t kind, std::string_view body) { return frame_header(kind, body.size()).append(body); }

std::string read_request(const heddle_registration& key, std::uint64_t offset, std::uint64_t length) {
  return frame(read, raw(std::array{key.remote_key, key.remote_address + offset, length}));
}

std::string counting(std::size_t length) {
  std::string text;
  for (std::uint32_t number = 1; text.size() < length; ++number) text += raw(number);
  return text.substr(0, length);
}

NarrowSocket::NarrowSocket(Wire accepted)
    : heddle_socket{.size = sizeof(heddle_socket), .descriptor = accepted.descriptor()}, wire(std::move(accepted)) {
  send = [](heddle_socket* base, const iovec* pieces, std::size_t count) -> std::ptrdiff_t {
    auto& self = *static_cast<NarrowSocket*>(base);
    if (self.room == 0) return -EAGAIN;
    std::vector<iovec> allowed(pieces, pieces + count);
    std::size_t left = self.room;
    for (iovec& piece : allowed) left -= piece.iov_len = std::min(piece.iov_len, left);
    const msghdr header{.msg_iov = allowed.data(), .msg_iovlen = count};
    const ssize_t sent = ::sendmsg(self.descriptor, &header, MSG_NOSIGNAL);
    if (sent < 0) return -errno;
    self.room -= sent;
    self.bytes_sent += sent;
    ++self.sends;
    return sent;
  };
  receive = [](heddle_socket* base, const iovec* pieces, std::size_t count) -> std::ptrdiff_t {
    const ssize_t received = ::readv(base->descriptor, pieces, static_cast<int>(count));
    if (received < 0) return -errno;
    static_cast<NarrowSocket*>(base)->bytes_received += received;
    return received;
  };
  close = [](heddle_socket* base) {
    auto& self = *static_cast<NarrowSocket*>(base);
    const Wire closing = std::move(self.wire);
    CHECK(!std::exchange(self.is_closed, true));
  };
}

TcpRig::TcpRig(const char* peer_timeout_ns)
    : socket(wait_for_dialler(port)), host_{{.size = sizeof(heddle_host)}, peer_timeout_ns} {
  host_.setting = [](const heddle_host* self, const char* key) {
    return key == std::string_view("peer.timeout") ? static_cast<const Host*>(self)->peer_timeout : nullptr;
  };
  const heddle_open_params opening{.size = sizeof opening, .host = &host_};
  heddle_capabilities capabilities{.size = sizeof capabilities};
  const heddle_connection_params connecting{.size = sizeof connecting, .owner = this};
  heddle_address address{};
  heddle_error error{};
  REQUIRE(calls.open(&opening, &transport, &capabilities, &error) == HEDDLE_OK);
  REQUIRE(calls.create_connection(transport, &connecting, &connection, &address, &error) == HEDDLE_OK);
  REQUIRE(calls.connect(connection, &address, &error) == HEDDLE_OK);
  poll();
  calls.take_socket(connection, &socket);
}

void TcpRig::poll() {
  std::array<heddle_event, 8> events{};
  for (const heddle_event& event : std::span(events).first(calls.poll(transport, events.data(), events.size()))) {
    if (event.kind == HEDDLE_EVENT_MESSAGE || event.kind == HEDDLE_EVENT_CONTROL) {
      delivered += frame(event.kind == HEDDLE_EVENT_MESSAGE ? message : control,
                         {static_cast<const char*>(event.data), event.length});
    } else if (event.kind == HEDDLE_EVENT_FAILED) {
      CHECK(failure == "");
      failure = static_cast<const heddle_error*>(event.data)->message;
      cause = static_cast<heddle_cause>(static_cast<const heddle_error*>(event.data)->cause);
    }
    completed += event.kind == HEDDLE_EVENT_COMPLETED ? 1 : 0;
    returned += event.kind == HEDDLE_EVENT_RETURNED ? 1 : 0;
    is_released |= event.kind == HEDDLE_EVENT_RELEASED;
  }
}

void TcpRig::until(const std::function<bool()>& done) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!done()) {
    if (std::chrono::steady_clock::now() > deadline) FAIL("it did not happen in time");
    peer.write("");
    poll();
    if (peer_reads) heard += peer.read();
  }
}

void TcpRig::feed(std::string_view bytes) {
  peer.write(bytes);
  fed_ += bytes.size();
  until([&] { return socket.bytes_received == fed_ || !failure.empty(); });
}

std::string& TcpRig::send(std::string_view body) {
  std::string& kept = messages_.emplace_back(std::string(HEDDLE_SEND_HEADROOM, ' ').append(body));
  const heddle_work work{.data = &kept[HEDDLE_SEND_HEADROOM], .length = body.size(), .context = &kept};
  REQUIRE(calls.send(connection, &work) == HEDDLE_OK);
  return kept;
}

heddle_result TcpRig::start_read(std::string& destination) {
  const heddle_work work{
      .data = destination.data(), .length = destination.size(), .remote_address = 5, .remote_key = 7, .context = this};
  return calls.read(connection, &work);
}

heddle_registration* TcpRig::offer(std::string& memory, std::uint32_t access) {
  heddle_registration* registration = nullptr;
  heddle_error error{};
  REQUIRE(calls.register_memory(transport, memory.data(), memory.size(), access, &registration, &error) == HEDDLE_OK);
  return registration;
}

}  // namespace heddle::test
