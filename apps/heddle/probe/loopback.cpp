#include "probe/loopback.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <functional>
#include <span>
#include <utility>

#include "heddle/heddle.hpp"
#include "measure/pattern.hpp"
#include "measure/rails.hpp"

namespace heddle::app::checkup {

namespace {

/// Inline, copied in several packets, and registered.
constexpr std::array<std::size_t, 3> loop_sizes{8, 8000, 300'007};
/// Likewise, and on both sides of where a protocol changes by default.
constexpr std::array<std::size_t, 11> thorough_sizes{1,      13,      29,      221,       4097,     8191,
                                                     65'537, 131'071, 300'007, 1'048'579, 4'194'319};

constexpr const char* see_the_logs = "Run again with --set log.level=debug, and look in the kernel's log (dmesg)";

class Loop {
 public:
  Loop(const Context& context, const Device& device, double seconds, std::span<const std::size_t> sizes = loop_sizes)
      : sizes_(sizes),
        limit_(std::chrono::duration_cast<std::chrono::nanoseconds>(std::chrono::duration<double>(seconds))),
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

  /// Reports each step. `step` is the one that is under way.
  void verify_transfers(const char*& step, const FindingHandler& report) {
    for (const auto& [name, move] : {std::pair{"send", &Loop::send}, {"put", &Loop::put}, {"get", &Loop::get}}) {
      step = name;
      verify(move);
      report({.step = step, .cause = fmt::format("{} to {} bytes arrived intact", sizes_.front(), sizes_.back())});
    }
  }

  /// The card writes the GPU's memory, and reads it back.
  void verify_gpu(MutableBytes gpu) {
    verify([&](Loop& loop, MutableBytes from, MutableBytes to) {
      loop.put(from, gpu.first(from.size()));
      loop.get(gpu.first(from.size()), to);
    });
  }

  /// Returns who ran them.
  const char* verify_atomics() {
    constexpr std::uint64_t first = 0x0102'0304'0506'07ff;
    constexpr std::uint64_t last = ~first;
    word_ = first;
    Region region =
        worker_.expose(std::as_writable_bytes(std::span(&word_, 1)), Access::read_write, {.device_atomics = true});
    const Key key = region.key_for(far_);
    const auto expect = [](const char* what, std::uint64_t found, std::uint64_t wanted) {
      if (found != wanted)
        throw Error(Code::provider_error, fmt::format("{} found {:#x}, not {:#x}", what, found, wanted));
    };
    expect("fetch_add", near_.fetch_add(key, 0, 1, {.timeout = limit_}).get(), first);
    expect("a compare_swap that must fail", near_.compare_swap(key, 0, first, 0, {.timeout = limit_}).get(), first + 1);
    expect("compare_swap", near_.compare_swap(key, 0, first + 1, first, {.timeout = limit_}).get(), first + 1);
    expect("swap", near_.swap(key, 0, last, {.timeout = limit_}).get(), first);
    region.revoke({.timeout = limit_}).get();
    expect("the word's owner", word_, last);
    return info().device_atomics ? "the device" : "the worker";
  }

  /// Lanes open at a large transfer, and take some time. It gives up after half the time limit.
  void open_rails(std::size_t count) {
    using Clock = std::chrono::steady_clock;
    const auto is_open = [](const RailInfo& rail) { return rail.lanes != 0; };
    for (const auto end = Clock::now() + limit_ / 2; Clock::now() < end;) {
      if (std::cmp_greater_equal(std::ranges::count_if(near_.rails(), is_open), count)) return;
      send(source_, target_);
    }
  }

  [[nodiscard]] RailTotals rails() const {
    RailTotals totals = near_.rails();
    add_peers_rails(totals, far_.rails());
    return totals;
  }

 private:
  void verify(const std::function<void(Loop&, MutableBytes, MutableBytes)>& move) {
    for (const std::size_t size : sizes_) {
      const MutableBytes from = MutableBytes(source_).first(size);
      const MutableBytes to = MutableBytes(target_).first(size);
      fill_pattern(from, ++seed_);
      std::ranges::transform(from, to.begin(), [](std::byte value) { return ~value; });
      move(*this, from, to);
      if (const auto wrong = find_mismatch(to, seed_)) {
        throw Error(Code::provider_error,
                    fmt::format("byte {} of {} arrived wrong. Do not use this device until its driver or the provider "
                                "is mended",
                                wrong->offset, size));
      }
    }
  }

  std::span<const std::size_t> sizes_;
  std::chrono::nanoseconds limit_;
  std::uint64_t seed_ = 0;
  // Before the worker, which may hold them until it is destroyed.
  std::vector<std::byte> source_ = std::vector<std::byte>(sizes_.back());
  std::vector<std::byte> target_ = source_;
  std::uint64_t word_ = 0;
  Worker worker_;
  Endpoint near_;
  Endpoint far_;
};

/// How the bytes since `before` divided.
Finding judge_division(RailTotals totals, const RailTotals& before, std::size_t wanted) {
  for (RailInfo& rail : totals) {
    const auto earlier = std::ranges::find(before, rail.device, &RailInfo::device);
    if (earlier != before.end()) rail.striped_bytes -= std::min(rail.striped_bytes, earlier->striped_bytes);
  }
  const auto used = std::ranges::count_if(totals, &RailInfo::striped_bytes);
  Finding finding{
      .step = "striping",
      .cause = fmt::format("{} of {} rails carried the large transfers: {}", used, wanted, shares_text(totals))};
  if (std::cmp_greater_equal(used, wanted) && std::ranges::none_of(totals, &RailInfo::failures)) return finding;
  return {Verdict::warning, finding.step, finding.cause,
          "Run again with --set log.level=info, to see why a rail was left out or lost"};
}

Finding connected(const Loop& loop) {
  return {.step = "connect", .cause = fmt::format("a worker dialled itself, on the {} path", loop.info().path)};
}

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
    report(connected(loop));
    loop.verify_transfers(step, report);
  } catch (const Error& error) {
    report({Verdict::failed, step, error.what(), see_the_logs});
  }
}

void transfer_with_gpu(const Context& context, const Gpu& gpu, const Device& card, double seconds,
                       const FindingHandler& report) {
  const char* step = "allocate";
  try {
    const Memory memory = context.allocate(loop_sizes.back(), {.kind = MemoryKind::device, .gpu = gpu.index});
    if (card.name.empty()) return;
    step = "register";
    if (const Status taken = context.try_direct_access(gpu, card); !taken.ok()) throw Error(taken);
    step = "connect";
    Loop loop(context, card, seconds);
    step = "transfer";
    loop.verify_gpu(memory.bytes());
    step = "register";
    if (context.memory_counters().device_staged_bytes != 0)
      throw Error(Code::provider_error, "it takes the memory, but transfers go through pinned buffers all the same");
  } catch (const Error& error) {
    report({Verdict::failed, step, error.what()});
  }
}

void exercise_rails(const Context& context, const Device& rail, double seconds, const FindingHandler& report) {
  const std::size_t count = rail.name.empty() ? std::stoul(context.settings().get("rails.count")) : 1;
  const char* step = "connect";
  try {
    Loop loop(context, rail, seconds, thorough_sizes);
    report(connected(loop));
    step = "send";
    loop.open_rails(count);
    const RailTotals before = loop.rails();
    loop.verify_transfers(step, report);
    step = "atomics";
    report({.step = step,
            .cause = fmt::format("fetch_add, compare_swap and swap gave the right values, run by {}",
                                 loop.verify_atomics())});
    if (count > 1) report(judge_division(loop.rails(), before, count));
  } catch (const Error& error) {
    report({Verdict::failed, step, error.what(), see_the_logs});
  }
}

}  // namespace heddle::app::checkup
