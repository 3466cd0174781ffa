#include "probe/loopback.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "heddle/heddle.hpp"
#include "measure/pattern.hpp"

namespace heddle::app::checkup {

namespace {

/// Inline, copied in several packets, and registered.
constexpr std::array<std::size_t, 3> loop_sizes{8, 8000, 300'007};

class Loop {
 public:
  Loop(const Context& context, const Device& device, double seconds)
      : limit_(std::chrono::duration_cast<std::chrono::nanoseconds>(std::chrono::duration<double>(seconds))),
        worker_(context, {.device = device.name}) {
    Listener listener = worker_.listen("127.0.0.1:0");
    near_ = worker_.connect(listener.address(), {.timeout = limit_}).get();
    far_ = listener.accept({.timeout = limit_}).get();
  }

  [[nodiscard]] const EndpointInfo& info() const { return near_.info(); }

  void send(MutableBytes from, MutableBytes to) {
    auto received = far_.recv(0, to, {.timeout = limit_});
    near_.send(0, from, {.timeout = limit_}).get();
    received.get();
  }

  void put(MutableBytes from, MutableBytes to) {
    Region region = worker_.expose(to, Access::write);
    near_.put(from, region.key_for(far_), {.timeout = limit_}).get();
    near_.flush({.timeout = limit_}).get();
    region.revoke({.timeout = limit_}).get();
  }

  void get(MutableBytes from, MutableBytes to) {
    Region region = worker_.expose(from, Access::read);
    near_.get(to, region.key_for(far_), {.timeout = limit_}).get();
    region.revoke({.timeout = limit_}).get();
  }

  void verify(void (Loop::*move)(MutableBytes, MutableBytes)) {
    for (const std::size_t size : loop_sizes) {
      const MutableBytes from = MutableBytes(source_).first(size);
      const MutableBytes to = MutableBytes(target_).first(size);
      fill_pattern(from, ++seed_);
      std::ranges::transform(from, to.begin(), [](std::byte value) { return ~value; });
      (this->*move)(from, to);
      if (const auto wrong = find_mismatch(to, seed_)) {
        throw Error(Code::provider_error,
                    fmt::format("byte {} of {} arrived wrong. Do not use this device until its driver or the provider "
                                "is mended",
                                wrong->offset, size));
      }
    }
  }

 private:
  std::chrono::nanoseconds limit_;
  std::uint64_t seed_ = 0;
  // Before the worker, which may hold them until it is destroyed.
  std::vector<std::byte> source_ = std::vector<std::byte>(loop_sizes.back());
  std::vector<std::byte> target_ = source_;
  Worker worker_;
  Endpoint near_;
  Endpoint far_;
};

}  // namespace

std::vector<Detail> connect_to_self(const Context& context, const Device& device, double seconds) {
  const Loop loop(context, device, seconds);
  const EndpointInfo& info = loop.info();
  const auto word = [](bool holds) { return holds ? "yes" : "no"; };
  return {{"path", info.path},
          {"one_sided", word(info.one_sided)},
          {"target_free", word(info.target_free)},
          {"abortable", word(info.abortable)},
          {"device_atomics", word(info.device_atomics)},
          {"can_sleep", word(info.can_sleep)},
          {"inline_limit", std::to_string(info.inline_limit)},
          {"rendezvous_threshold", std::to_string(info.rendezvous_threshold)}};
}

void transfer_to_self(const Context& context, const Device& device, double seconds, const FindingHandler& report) {
  const char* step = "connect";
  try {
    Loop loop(context, device, seconds);
    report({.step = step, .cause = fmt::format("a worker dialled itself, on the {} path", loop.info().path)});
    for (const auto& [name, move] : {std::pair{"send", &Loop::send}, {"put", &Loop::put}, {"get", &Loop::get}}) {
      step = name;
      loop.verify(move);
      report(
          {.step = step, .cause = fmt::format("{} to {} bytes arrived intact", loop_sizes.front(), loop_sizes.back())});
    }
  } catch (const Error& error) {
    report({Verdict::failed, step, error.what(),
            "Run again with --set log.level=debug, and look in the kernel's log (dmesg)"});
  }
}

}  // namespace heddle::app::checkup
