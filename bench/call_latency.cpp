// The latency of small calls on a connection that also carries a stream of 64 MiB transfers.
// It fails if a 99th percentile is 2 ms or more. Both sides poll, so it needs two processors to itself.
//
// Usage: call-latency [PROVIDER]
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

#include "pair.hpp"

namespace {

using namespace heddle;
using namespace std::chrono_literals;
using bench::require;
using bench::Side;
using Clock = std::chrono::steady_clock;

constexpr std::size_t bulk_size = 64 << 20;
constexpr std::size_t bulk_depth = 2;
constexpr std::size_t small_size = 32;
constexpr std::size_t lent_size = 4096;
constexpr std::size_t samples = 2000;
constexpr auto interval = 1ms;
constexpr double most_microseconds = 2000;

/// Keeps this thread on the first or the second of the processors that the process may use.
void pin(int which) {
  cpu_set_t allowed, chosen;
  CPU_ZERO(&chosen);
  require(::sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_COUNT(&allowed) >= 2, "it needs two processors");
  for (int cpu = 0; CPU_COUNT(&chosen) == 0; ++cpu) {
    if (CPU_ISSET(cpu, &allowed) && which-- == 0) CPU_SET(cpu, &chosen);
  }
  require(::sched_setaffinity(0, sizeof chosen, &chosen) == 0, "a thread cannot be pinned");
}

void serve(Side& side) {
  pin(1);
  std::vector<std::byte> memory(bulk_size, std::byte{1});
  rpc::Service service(side.worker);
  service.handle("echo", [](const rpc::Call& call) { call.reply(call.request()); });
  // The reply waits for the transfer.
  service.handle("read", [&](const rpc::Call& call) {
    call.read(0, std::span(memory).first(call.lent_size(0))).detach();
    call.reply();
  });
  service.handle("write", [&](const rpc::Call& call) {
    call.write(0, std::span(memory).first(call.lent_size(0))).detach();
    call.reply();
  });
  service.serve(side.peer);
  for (const Operation<> closed = side.peer.closed(); !closed.ready();) side.worker.progress();
}

/// Keeps calls under way that each lend a large buffer.
class Stream {
 public:
  Stream(rpc::Client& client, const char* method) : client_(client), method_(method) {}

  void top_up() {
    for (std::size_t i = 0; method_ && i < bulk_depth; ++i) {
      if (!calls_[i].ready()) continue;
      if (posted_++ >= bulk_depth) calls_[i].get();
      calls_[i] = client_.call(method_, {}, rpc::Lent{buffers_[i]});
    }
  }
  /// Returns how many bytes have moved.
  double finish() {
    for (std::size_t i = 0; method_ && i < bulk_depth; ++i) calls_[i].get();
    return static_cast<double>(posted_ * bulk_size);
  }

 private:
  rpc::Client& client_;
  const char* method_;
  std::size_t posted_ = 0;
  std::vector<std::vector<std::byte>> buffers_{bulk_depth, std::vector(bulk_size, std::byte{2})};
  std::array<Operation<rpc::Reply>, bulk_depth> calls_;
};

/// Calls are due at fixed times, and each is timed from then, so that a stall counts against all that it delays.
bool measure(Side& side, rpc::Client& client, const char* bulk_method, const char* small_method) {
  const bool lends = small_method != std::string_view("echo");
  const std::vector<std::byte> request(small_size);
  std::vector<std::byte> buffers(samples * lent_size);
  std::vector<double> latencies;
  latencies.reserve(samples);
  Stream stream(client, bulk_method);
  const auto start = Clock::now();
  for (std::size_t posted = 0; latencies.size() < samples; side.worker.progress()) {
    require(Clock::now() < start + 60s, "the calls have not ended");
    stream.top_up();
    for (auto due = start + posted * interval; posted < samples && due <= Clock::now(); ++posted, due += interval) {
      const rpc::Lent lent{std::span(buffers).subspan(posted * lent_size, lent_size)};
      client.call(small_method, request, std::span(&lent, lends ? 1 : 0)).then([&, due](const Status& status, auto) {
        if (status.ok()) latencies.push_back(std::chrono::duration<double, std::micro>(Clock::now() - due).count());
      });
    }
  }
  const double bytes = stream.finish();
  const std::chrono::duration<double> time = Clock::now() - start;
  std::ranges::sort(latencies);
  const double p99 = latencies[samples * 99 / 100];
  std::printf("%-8s %-8s %10.1f %10.1f %10.1f %14.1f\n", bulk_method ? bulk_method : "none", small_method,
              latencies[samples / 2], p99, latencies.back(), bytes / time.count() / 1e9);
  return p99 < most_microseconds;
}

void measure_all(Side& side) {
  pin(0);
  rpc::Client client(side.worker, side.peer);
  client.connect().get();
  std::printf("%s. The handler reads or writes 64 MiB in the stream, and 4 KiB in a small call that is no echo.%s\n",
              side.peer.info().provider.c_str(),
              side.peer.info().emulated ? " The device is emulated, so these times mean nothing." : "");
  std::printf("%-8s %-8s %10s %10s %10s %14s\n", "stream", "small", "p50, us", "p99, us", "most, us", "stream, GB/s");
  bool holds = true;
  for (const char* bulk_method : {static_cast<const char*>(nullptr), "read", "write"}) {
    for (const char* small_method : {"echo", "read", "write"})
      holds &= measure(side, client, bulk_method, small_method);
  }
  require(holds, "a 99th percentile is 2 ms or more");
}

}  // namespace

int main(int argc, char** argv) try {
  require(argc <= 2, "usage: call-latency [PROVIDER]");
  bench::run_pair(Settings::load().set("provider", argc == 2 ? argv[1] : "shm"), serve, measure_all);
} catch (const std::exception& error) {
  std::fprintf(stderr, "call-latency: %s\n", error.what());
  return 1;
}
