#include "agents/agent.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <system_error>

#include "measure/pattern.hpp"

namespace heddle::versus {

namespace {

constexpr std::size_t page = 4096;

template <class Work>
double seconds_for(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Ordinary memory, of which no library has been told. It is touched only as far as the trials reach.
std::byte* allocate() {
  void* memory = std::aligned_alloc(page, largest_size);
  if (memory == nullptr) throw std::bad_alloc();
  return static_cast<std::byte*>(memory);
}

}  // namespace

struct Agent::Board {
  // Far enough apart that no prefetcher pairs them.
  struct alignas(256) Word {
    std::atomic<std::uint64_t> value;
  };
  std::array<Word, 2> arrivals;
  Word line;
};

int Agent::main(std::span<char*> arguments, void (*body)(Agent&, std::span<char*>)) {
  app::LineStream driver{app::Descriptor(STDIN_FILENO)};
  try {
    if (arguments.empty()) return EXIT_FAILURE;
    Agent agent(driver, std::string_view(arguments[0]) == "client");
    body(agent, arguments.subspan(1));
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::string reason = error.what();
    std::ranges::replace(reason, '\n', ' ');
    driver.write("error: " + reason);
    return EXIT_FAILURE;
  }
}

Agent::Agent(app::LineStream& driver, bool client) : driver_(driver), client_(client) {
  void* memory = mmap(nullptr, shared_size, PROT_READ | PROT_WRITE, MAP_SHARED, shared_descriptor, 0);
  if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "cannot map the shared memory");
  board_ = static_cast<Board*>(memory);
}

MutableBytes Agent::shared() const { return {reinterpret_cast<std::byte*>(board_) + page, shared_size - page}; }

std::string Agent::swap(const std::string& address) {
  driver_.write(address);
  return driver_.read(app::LineStream::forever).value();
}

void Agent::serve(Subject& subject, const std::string& description) {
  meet(subject);
  driver_.write(description);
  while (const auto line = driver_.read(app::LineStream::forever)) {
    Trial trial;
    std::istringstream(*line) >> trial;
    std::ostringstream answer;
    answer << measure(subject, trial);
    driver_.write(answer.str());
  }
}

Timing Agent::measure(Subject& subject, const Trial& trial) {
  static std::byte* const memory[] = {allocate(), allocate()};
  const MutableBytes out(memory[0], trial.size);
  const MutableBytes in(memory[1], trial.size);
  const bool both_ways = trial.pattern == Pattern::pingpong;
  // Each side is awake before the next step, and the bytes of the warm-up cannot pass for those of the trial.
  const auto prepare = [&](std::uint64_t seed) {
    if (both_ways || client_) app::fill_pattern(out, 2 * seed + client_);
    meet(subject);
  };

  Trial warm_up = trial;
  warm_up.count = trial.count / 4 + 1;
  prepare(~trial.seed);
  subject.run(warm_up, out, in);
  meet(subject);

  prepare(trial.seed);
  Timing timing{.line_before = time_line()};
  timing.seconds = seconds_for([&] { subject.run(trial, out, in); }) / static_cast<double>(trial.count << both_ways);
  meet(subject);
  timing.line_after = time_line();

  if (both_ways || !client_) {
    if (const auto wrong = app::find_mismatch(in, 2 * trial.seed + !client_)) {
      throw std::runtime_error("byte " + std::to_string(wrong->offset) + " of " + std::to_string(trial.size) +
                               " arrived wrong");
    }
  }
  return timing;
}

// The driver ends a side whose peer never comes.
void Agent::meet(Subject& subject) {
  board_->arrivals[client_].value.store(++meetings_, std::memory_order_release);
  while (board_->arrivals[!client_].value.load(std::memory_order_acquire) < meetings_) subject.progress();
}

// Measured here and not by another process, since a hypervisor may move a CPU that has slept.
double Agent::time_line() {
  constexpr int crossings = 100;
  std::atomic<std::uint64_t>& line = board_->line.value;
  std::array<double, 5> times{};
  for (double& time : times) {
    time = seconds_for([&] {
      for (const std::uint64_t end = crossings_ + crossings; crossings_ < end; crossings_ += 2) {
        if (client_) line.store(crossings_ + 1, std::memory_order_release);
        while (line.load(std::memory_order_acquire) != crossings_ + 1 + client_) continue;
        if (!client_) line.store(crossings_ + 2, std::memory_order_release);
      }
    });
  }
  std::ranges::sort(times);
  return times[times.size() / 2] / crossings;
}

}  // namespace heddle::versus
