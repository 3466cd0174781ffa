// Posts 8-byte puts or tagged sends through the public API, for count-instructions.sh to count under callgrind.
//
// Usage: post-cost put|send COUNT
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <span>
#include <stdexcept>
#include <string>
#include <thread>

#include "heddle/heddle.hpp"

namespace {

using namespace std::chrono_literals;

constexpr std::size_t burst = 16;
constexpr std::size_t warm_up = 1024;  // until symbols are bound and the send window is fully open
constexpr heddle::Tag tag = 7;

void require(bool holds, const char* problem) {
  if (!holds) throw std::runtime_error(problem);
}

heddle::Bytes bytes_of(const std::uint64_t& value) { return std::as_bytes(std::span(&value, 1)); }

// The handle is made, asked whether it has ended, and destroyed.
[[gnu::always_inline]] inline bool post_put(heddle::Endpoint& to, const heddle::Key& key, const std::uint64_t& value) {
  return to.put(bytes_of(value), key).status().ok();
}
[[gnu::always_inline]] inline bool post_send(heddle::Endpoint& to, const std::uint64_t& value) {
  return to.send(tag, bytes_of(value)).status().ok();
}

}  // namespace

// Callgrind counts within these two only, from their first instruction to their return.
extern "C" [[gnu::noinline]] bool measured_put(heddle::Endpoint& to, const heddle::Key& key,
                                               const std::uint64_t& value) {
  return post_put(to, key, value);
}
extern "C" [[gnu::noinline]] bool measured_send(heddle::Endpoint& to, const std::uint64_t& value) {
  return post_send(to, value);
}

namespace {

class Bench {
 public:
  Bench() {
    heddle::Listener listener = receiver_.listen("127.0.0.1:0");
    auto accepted = listener.accept();
    auto dialled = sender_.connect(listener.address());
    await([&] { return (sender_.progress(), accepted.ready() && dialled.ready()); });
    out_ = dialled.get();
    in_ = accepted.get();
    require(out_.info().path == "mlx5", "the connection is not on the mlx5 path");
    key_ = region_.key_for(in_);
  }

  void put_burst(bool measured) {
    const std::uint64_t first = next_;
    for (std::size_t i = 0; i < burst; ++i, ++next_) {
      const heddle::Key slot = key_.slice(i * sizeof next_, sizeof next_);
      require(measured ? measured_put(out_, slot, next_) : post_put(out_, slot, next_), "a put did not end at once");
    }
    const volatile std::uint64_t* landed = target_.data();
    for (std::size_t i = 0; i < burst; ++i) await([&] { return landed[i] == first + i; });
    settle();
  }

  void send_burst(bool measured) {
    const std::uint64_t first = next_;
    for (std::size_t i = 0; i < burst; ++i, ++next_) {
      require(measured ? measured_send(out_, next_) : post_send(out_, next_), "a send did not end at once");
    }
    for (std::size_t i = 0; i < burst; ++i) {
      std::uint64_t value = 0;
      auto receive = in_.recv(tag, std::as_writable_bytes(std::span(&value, 1)));
      await([&] { return receive.ready(); });
      require(receive.get().length == sizeof value && value == first + i, "the wrong bytes arrived");
    }
    settle();
  }

 private:
  static heddle::Settings settings() { return heddle::Settings().set("provider", "verbs").set("verbs.path", "mlx5"); }

  /// The sender makes no progress meanwhile, so whatever arrives had its doorbell rung within its post.
  template <class Condition>
  void await(Condition done) {
    const auto deadline = std::chrono::steady_clock::now() + 30s;
    while (!done()) {
      require(std::chrono::steady_clock::now() < deadline, "what was posted did not arrive");
      if (receiver_.progress() == 0) std::this_thread::sleep_for(20us);
    }
  }

  /// Takes the sender's completions and credits, so that the next burst finds room. A flush would do so too, but it is
  /// signalled, and would spare the measured posts their share of that.
  void settle() { sender_.progress(); }

  heddle::Context context_{settings()};
  std::array<std::uint64_t, burst> target_{};
  heddle::Worker sender_{context_};
  heddle::Worker receiver_{context_};
  heddle::Region region_ = receiver_.expose(std::as_writable_bytes(std::span(target_)), heddle::Access::write);
  heddle::Endpoint out_;
  heddle::Endpoint in_;
  heddle::Key key_;
  std::uint64_t next_ = 0x0102030405060708;
};

}  // namespace

int main(int argc, char** argv) try {
  const std::string operation = argc == 3 ? argv[1] : "";
  require(operation == "put" || operation == "send", "usage: post-cost put|send COUNT");
  const std::size_t count = std::stoul(argv[2]);
  require(count % burst == 0, "COUNT must be a multiple of 16");
  Bench bench;
  for (std::size_t done = 0; done < warm_up + count; done += burst) {
    operation == "put" ? bench.put_burst(done >= warm_up) : bench.send_burst(done >= warm_up);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "post-cost: %s\n", error.what());
  return 1;
}
