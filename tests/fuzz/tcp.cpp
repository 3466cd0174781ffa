// The tcp provider's parser, on a socket that gives any bytes in reads of any size. Each event is held against the
// stream, which is parsed here a second time.
#include <array>
#include <cerrno>
#include <deque>
#include <list>
#include <optional>
#include <utility>

#include "connection.hpp"
#include "fuzz/script.hpp"

namespace heddle::tcp {

/// A connection only keeps a reference to it.
class Transport {};

}  // namespace heddle::tcp

namespace heddle::fuzz {
namespace {

using tcp::Header;
using tcp::Kind;

/// Bounds the time that one input takes.
constexpr std::size_t longest_stream = 2 << 20;

struct ScriptedSocket : heddle_socket {
  ScriptedSocket() : heddle_socket{.size = sizeof(heddle_socket), .descriptor = -1} {
    send = [](heddle_socket* self, const iovec* pieces, std::size_t count) {
      return static_cast<ScriptedSocket*>(self)->write({pieces, count});
    };
    receive = [](heddle_socket* self, const iovec* pieces, std::size_t count) {
      return static_cast<ScriptedSocket*>(self)->read({pieces, count});
    };
    close = [](heddle_socket*) {};
  }

  std::ptrdiff_t write(std::span<const iovec> pieces) const {
    Packet copy;  // so that ASan checks each piece
    for (const iovec& piece : pieces) {
      const std::size_t size = std::min(piece.iov_len, allowance - copy.size());
      copy.insert(copy.end(), static_cast<std::byte*>(piece.iov_base), static_cast<std::byte*>(piece.iov_base) + size);
    }
    return copy.empty() ? -EAGAIN : std::ssize(copy);
  }

  std::ptrdiff_t read(std::span<const iovec> pieces) {
    const std::size_t start = taken;
    for (const iovec& piece : pieces) {
      insist(piece.iov_len != 0, "a read asks for something");
      const std::size_t size = std::min({piece.iov_len, stream.size() - taken, allowance - (taken - start)});
      std::copy_n(stream.data() + taken, size, static_cast<std::byte*>(piece.iov_base));
      taken += size;
    }
    return taken == start ? -EAGAIN : static_cast<std::ptrdiff_t>(taken - start);
  }

  Packet stream;
  std::size_t taken = 0;
  std::size_t allowance = 0;  ///< For one call.
};

class Exchange {
 public:
  explicit Exchange(Script& script) : script_(script) { connection_.take_socket(socket_); }

  void step() {
    const std::size_t choice = script_.below(8);
    if (choice <= 1) return append(any_frame());
    if (choice == 2) return start_read();
    if (choice == 3) return script_.flip() ? offer() : release();
    socket_.allowance = size();
    choice == 4 ? connection_.write() : void(receive(1 + script_.below(8)));
  }

  void finish() {
    socket_.allowance = SIZE_MAX;
    for (std::size_t polls = 0; receive(8); ++polls) insist(polls < longest_stream, "input comes to an end");
    if (connection_.is_open()) insist(!next_frame(), "each whole frame is reported");
    connection_.disconnect();
    while (!offers_.empty()) release();
    connection_.write();
    const auto is_returned = [](const tcp::Item& item) { return item.event.kind == HEDDLE_EVENT_RETURNED; };
    insist(std::ranges::count_if(commons_.finished, is_returned) == std::ssize(reads_), "each read comes back");
  }

 private:
  struct Offer {
    Packet memory;
    tcp::Registration* registration;
  };

  /// Now and then close to one of the parser's limits.
  std::size_t size() {
    constexpr std::array limits{tcp::longest_control, tcp::usual_read, tcp::longest_message};
    return script_.below(4) == 0 ? limits[script_.below(3)] + 8 - script_.below(32) : script_.length();
  }

  Packet any_frame() {
    const auto kind = static_cast<Kind>(1 + script_.below(4));
    std::size_t length = kind == Kind::read ? sizeof(tcp::Read) : size();
    if (kind == Kind::reply && !unanswered_.empty()) {
      length = unanswered_.front();
      unanswered_.pop_front();
    }
    const Header header = Header::of(kind, length);
    Packet frame(sizeof header + length);
    std::memcpy(frame.data(), &header, sizeof header);
    for (std::size_t at = sizeof header; at < frame.size(); at += 61) frame[at] = static_cast<std::byte>(++filler_);
    if (kind == Kind::read && !offers_.empty()) {
      const heddle_registration& offered = *offers_.back().registration;
      const tcp::Read request{offered.remote_key, offered.remote_address + script_.length(), script_.length()};
      std::memcpy(&frame[sizeof header], &request, sizeof request);
    }
    if (script_.below(8) == 1) script_.spoil(frame);
    return frame;
  }

  void append(const Packet& frame) {
    for (std::size_t copies = script_.below(8) == 1 ? 2 * script_.below(256) : 1; copies > 0; --copies) {
      if (socket_.stream.size() < longest_stream)
        socket_.stream.insert(socket_.stream.end(), frame.begin(), frame.end());
    }
  }

  void start_read() {
    Packet& destination = reads_.emplace_back(1 + size());
    const heddle_work work{.data = destination.data(), .length = destination.size(), .context = &destination};
    connection_.read(work) == HEDDLE_OK ? unanswered_.push_back(destination.size()) : reads_.pop_back();
  }

  void offer() {
    Offer& added = offers_.emplace_back(Packet(1 + size()));
    added.registration = &commons_.registry.add(added.memory);
  }

  void release() {
    if (offers_.empty()) return;
    connection_.forget(*offers_.front().registration);
    insist(offers_.front().registration->replies == 0, "no reply outlasts its memory");
    commons_.registry.remove(*offers_.front().registration);
    offers_.pop_front();
  }

  /// False once there is no more to do.
  bool receive(std::size_t capacity) {
    if (!connection_.is_open()) return false;
    commons_.buffers.recycle();
    std::vector<heddle_event> events(capacity);
    tcp::Batch batch{events.data(), events.data() + capacity};
    const tcp::Connection::Receipt receipt = connection_.receive(batch);
    for (const heddle_event& event : std::span(events.data(), batch.next)) check(event);
    return receipt.has_read || receipt.has_more;
  }

  /// The next whole one that should give an event.
  std::optional<std::pair<Kind, std::span<const std::byte>>> next_frame() {
    for (Header header{}; checked_ + sizeof header <= socket_.taken;) {
      std::memcpy(&header, &socket_.stream[checked_], sizeof header);
      const std::size_t body = checked_ + sizeof header;
      if (body + header.length() > socket_.taken) break;
      checked_ = body + header.length();
      if (header.kind() != Kind::read) return {{header.kind(), {socket_.stream.data() + body, header.length()}}};
    }
    return std::nullopt;
  }

  void check(const heddle_event& event) {
    const auto frame = next_frame();
    insist(frame.has_value(), "an event stands for a whole frame");
    const bool is_reply = event.kind == HEDDLE_EVENT_COMPLETED;
    const Kind kind = is_reply ? Kind::reply : event.kind == HEDDLE_EVENT_MESSAGE ? Kind::message : Kind::control;
    insist(!is_reply || event.data == &reads_.front(), "reads end in order");
    const std::span<const std::byte> bytes =
        is_reply ? reads_.front() : std::span(static_cast<const std::byte*>(event.data), event.length);
    insist(kind == frame->first && bytes.size() == frame->second.size() &&
               std::memcmp(bytes.data(), frame->second.data(), bytes.size()) == 0,
           "an event has the kind and bytes of its frame");
    if (is_reply) reads_.pop_front();
  }

  Script& script_;
  ScriptedSocket socket_;
  tcp::Transport transport_;
  tcp::Commons commons_;
  tcp::Connection connection_{transport_, commons_, this};
  std::list<Packet> reads_;  ///< Each is freed as it ends, so that ASan sees a late write.
  std::deque<std::size_t> unanswered_;
  std::list<Offer> offers_;
  std::size_t checked_ = 0;
  unsigned filler_ = 0;
};

}  // namespace
}  // namespace heddle::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  heddle::fuzz::Script script(data, size);
  heddle::fuzz::Exchange exchange(script);
  while (!script.is_done()) exchange.step();
  exchange.finish();
  return 0;
}
