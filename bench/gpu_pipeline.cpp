// The pipeline of pinned buffers with no provider behind it, beside one bare copy between pinned memory and the GPU.
// What it reads from the GPU goes nowhere, and what it writes comes from one fragment in the processor's cache.
//
// Usage: gpu-pipeline [BYTES]
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>

#include "context/device_arena.hpp"
#include "worker/engine.hpp"

namespace heddle::detail {
namespace {

constexpr int rounds = 21;
/// What a provider hands over at a time.
constexpr std::size_t fragment = 32 << 10;

/// In GB/s.
double median_rate(std::size_t size, const std::function<void()>& move) {
  std::array<double, rounds> seconds{};
  move();
  for (double& each : seconds) {
    const Clock::time_point start = Clock::now();
    move();
    each = std::chrono::duration<double>(Clock::now() - start).count();
  }
  std::ranges::sort(seconds);
  return static_cast<double>(size) / seconds[rounds / 2] / 1e9;
}

double bare_rate(Environment& context, MutableBytes device, bool to_gpu) {
  EndedCopies none;
  Status fault;
  CopyQueue queue(context.domain().calls(), context.domain().find_gpu(-1), device.size(), 1, none);
  const MutableBytes pinned(queue.pinned(), device.size());
  return median_rate(device.size(), [&] {
    queue.open_batch(nullptr, &fault);
    to_gpu ? queue.copy(device.data(), pinned) : queue.copy(pinned.data(), device);
    queue.close_batch();
    while (!queue.empty()) queue.reap([](const CopyQueue::Batch&) {});
    if (!fault.ok()) throw Error(fault);
  });
}

/// Stands for a protocol.
class Idle final : public Driver {
  void withdraw(Request& /*request*/, const Status& /*why*/) noexcept override {}
};

double pipeline_rate(Engine& worker, MutableBytes device, bool to_gpu) {
  const std::vector<std::byte> arrived(fragment);
  Idle driver;
  return median_rate(device.size(), [&] {
    Request* const request = worker.completions.begin(&driver);
    if (!request) throw std::bad_alloc();
    request->status = Completions::load(*request, device);
    Buffer& buffer = request->buffer;
    while (request->status.ok() && (buffer.left() != 0 || request->in_flight != 0)) {
      const Bytes next = Bytes(arrived).first(std::min(fragment, buffer.left()));
      if (to_gpu && !next.empty()) buffer.pipeline->store(*request, buffer.offset, next);
      buffer.offset += to_gpu || next.empty() ? next.size() : buffer.pipeline->read(*request).size();
      worker.pipelines.poll();
    }
    if (!request->status.ok()) throw Error(request->status);
    worker.completions.end(*request);
    worker.completions.pool.give_back(*request);
  });
}

void measure(std::size_t size) {
  const auto context = std::make_shared<Environment>(Settings::load(), LogHandler());
  const DeviceArena memory(*context, size, -1);
  const heddle_gpu& gpu = context->domain().find_gpu(-1);
  const bool is_emulated = (gpu.flags & HEDDLE_DEVICE_EMULATED) != 0;
  std::printf("%zu bytes, %s%s\n", size, gpu.name, is_emulated ? " (emulated: these are no results)" : "");
  const std::unique_ptr<Engine, void (*)(Engine*)> worker(new Engine(context, ""), [](Engine* it) { it->shut_down(); });
  for (const bool to_gpu : {false, true}) {
    const double bare = bare_rate(*context, memory.range().bytes(), to_gpu);
    const double piped = pipeline_rate(*worker, memory.range().bytes(), to_gpu);
    std::printf("%-12s bare %6.2f GB/s, pipeline %6.2f GB/s, share %3.0f%%\n", to_gpu ? "to the GPU" : "from the GPU",
                bare, piped, 100 * piped / bare);
  }
}

}  // namespace
}  // namespace heddle::detail

int main(int count, char** arguments) try {
  char* rest = nullptr;
  const std::size_t size = count > 1 ? std::strtoull(arguments[1], &rest, 10) : 64 << 20;
  if (count > 2 || size == 0 || (rest && *rest != '\0')) throw std::invalid_argument("usage: gpu-pipeline [BYTES]");
  heddle::detail::measure(size);
} catch (const std::exception& error) {
  std::fprintf(stderr, "gpu-pipeline: %s\n", error.what());
  return 1;
}
