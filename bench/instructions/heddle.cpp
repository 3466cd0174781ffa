// Heddle's side of the instruction counts, through its public API and with default settings.
#include "heddle/heddle.hpp"

#include <dlfcn.h>

#include <ctime>
#include <span>

#include "rows.hpp"

namespace {

bool ticks_are_held = false;

}  // namespace

/// A worker does some chores once each tick of the coarse clock. Valgrind and the software NIC take a thousand times as
/// long as a real run, and would multiply those chores likewise. So that clock is still read, but stands still.
extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  static const auto real = reinterpret_cast<decltype(&clock_gettime)>(::dlsym(RTLD_NEXT, "clock_gettime"));
  const int result = real(clock, time);
  if (clock == CLOCK_MONOTONIC_COARSE && ticks_are_held) *time = {};
  return result;
}

namespace heddle::bench {
namespace {

class HeddleLink {
 public:
  explicit HeddleLink(bool on_mlx5)
      : context_(Settings().set("provider", on_mlx5 ? "verbs" : "shm").set("verbs.path", "mlx5")) {
    Listener listener = receiver_.listen("127.0.0.1:0");
    auto accepted = listener.accept();
    auto dialled = sender_.connect(listener.address());
    poll_until([&] { return accepted.ready() && dialled.ready(); },
               [&] { (sender_.progress(), receiver_.progress()); });
    out_ = dialled.get();
    in_ = accepted.get();
    key_ = region_.key_for(in_);
    ticks_are_held = true;
    // For a while after a handshake, each turn looks at the control sockets.
    for (int turn = 0; turn < 1000; ++turn) (sender_.progress(), receiver_.progress());
  }
  ~HeddleLink() { ticks_are_held = false; }

  [[nodiscard]] const Words& target() const { return target_; }
  std::size_t progress_sender() { return sender_.progress(); }
  std::size_t progress_receiver() { return receiver_.progress(); }

  bool put(const std::uint64_t& value, std::size_t slot) {
    return out_.put(bytes_of(value), key_, slot * sizeof value).status().ok();
  }
  bool send(const std::uint64_t& value) { return out_.send(tag, bytes_of(value)).status().ok(); }

  [[nodiscard]] std::array<Put, burst> list_puts(const Words& values) const {
    std::array<Put, burst> puts;
    for (std::size_t i = 0; i < burst; ++i) puts[i] = {bytes_of(values[i]), key_, i * sizeof values[i]};
    return puts;
  }
  bool put_batch(std::span<const Put> puts) { return out_.put_batch(puts).status().ok(); }

  template <class Meanwhile>
  bool receive(std::uint64_t& into, Meanwhile meanwhile) {
    const auto receive = post_receive(into);
    if (!meanwhile()) return false;
    poll_until([&] { return receive.ready(); }, [&] { receiver_.progress(); });
    return is_whole(receive);
  }
  bool take_arrived(std::uint64_t& into) { return is_whole(post_receive(into)); }

  /// Returns once the sender's next poll will find what the receiver has sent back.
  bool flush_credits() { return in_.flush().wait_for(std::chrono::seconds(30)).ok(); }

  template <class Meanwhile>
  bool flush(Meanwhile meanwhile) {
    const auto flush = out_.flush();
    meanwhile();
    poll_until([&] { return flush.ready(); }, [&] { sender_.progress(); });
    return flush.status().ok();
  }

 private:
  static bool is_whole(const Operation<Received>& receive) {
    if (!receive.status().ok()) return false;
    return receive.result().length == sizeof(std::uint64_t);
  }
  Operation<Received> post_receive(std::uint64_t& into) {
    return receiver_.recv(tag, std::as_writable_bytes(std::span(&into, 1)));
  }

  Context context_;
  Words target_{};
  Worker sender_{context_};
  Worker receiver_{context_};
  Region region_ = receiver_.expose(std::as_writable_bytes(std::span(target_)), Access::write);
  Endpoint out_;
  Endpoint in_;
  Key key_;
};

}  // namespace
}  // namespace heddle::bench

int main(int argc, char** argv) { return heddle::bench::run_rows<heddle::bench::HeddleLink>(argc, argv); }
