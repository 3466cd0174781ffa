// What the machine can do with no library: no tags, no matching, and no care for a peer that fails.
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <system_error>

#include "agents/own.hpp"

namespace heddle::versus {

namespace {

using Number = std::atomic<std::uint64_t>;

struct alignas(64) Line {
  Number number;
  std::uint64_t word;
};

void await(const Number& number, std::uint64_t least) {
  while (number.load(std::memory_order_acquire) < least) continue;
}

template <class Layout>
class Bare : public Subject {
 public:
  explicit Bare(Agent& agent) : shared_(*reinterpret_cast<Layout*>(agent.shared().data())), client_(agent.is_client()) {
    static_assert(sizeof(Layout) < Agent::shared_size - 4096);
  }

 protected:
  Layout& shared_;
  bool client_;
  std::uint64_t done_ = 0;
};

/// Eight bytes, back and forth in one cache line.
class BareLine final : public Bare<Line> {
 public:
  using Bare::Bare;

  void run(const Trial& trial, Bytes out, MutableBytes in) override {
    // In registers, so that nothing comes between seeing the line and taking it back.
    Line& line = shared_;
    std::uint64_t ours = 0;
    std::uint64_t theirs = 0;
    std::memcpy(&ours, out.data(), sizeof ours);
    const auto serve = [&](std::uint64_t number) {
      line.word = ours;
      line.number.store(number, std::memory_order_release);
    };
    const std::uint64_t last = done_ + 2 * trial.count;
    if (client_) serve(done_ + 1);
    for (std::uint64_t number = done_ + 1 + client_; number <= last; number += 2) {
      await(line.number, number);
      theirs = line.word;
      if (number < last) serve(number + 1);
    }
    done_ = last;
    std::memcpy(in.data(), &theirs, sizeof theirs);
  }
};

template <std::size_t Slots, std::size_t Capacity>
struct Ring {
  struct alignas(64) Slot {
    std::array<std::byte, Capacity> bytes;
    Number number;
  };
  alignas(256) Number taken;
  alignas(256) std::array<Slot, Slots> slots;
};

/// Messages, in pieces of `Capacity`, through slots that carry their own number.
template <std::size_t Slots, std::size_t Capacity>
class BareRing final : public Bare<Ring<Slots, Capacity>> {
 public:
  using Bare<Ring<Slots, Capacity>>::Bare;

  void run(const Trial& trial, Bytes out, MutableBytes in) override {
    if (trial.size % Capacity != 0) throw std::invalid_argument("the size is not a multiple of the ring's slots");
    auto& ring = this->shared_;
    std::uint64_t done = this->done_;
    if (this->client_) {
      for_each_piece(trial, [&](std::size_t offset) {
        if (done % step == 0 && done >= Slots) await(ring.taken, done - Slots + step);
        auto& slot = ring.slots[done % Slots];
        std::memcpy(slot.bytes.data(), &out[offset], Capacity);
        slot.number.store(++done, std::memory_order_release);
      });
      await(ring.taken, done);
    } else {
      for_each_piece(trial, [&](std::size_t offset) {
        auto& slot = ring.slots[done % Slots];
        await(slot.number, ++done);
        std::memcpy(&in[offset], slot.bytes.data(), Capacity);
        if (done % step == 0) ring.taken.store(done, std::memory_order_release);
      });
      ring.taken.store(done, std::memory_order_release);
    }
    this->done_ = done;
  }

 private:
  static constexpr std::size_t step = Slots / 8;  // slots that are given back at once

  static void for_each_piece(Trial trial, auto move) {
    for (; trial.count > 0; --trial.count) {
      for (std::size_t offset = 0; offset < trial.size; offset += Capacity) move(offset);
    }
  }
};

struct Offer {
  std::atomic<const std::byte*> source;
  Number offered;
  Number taken;
};

/// One cross-memory read for each message.
class BareRead final : public Bare<Offer> {
 public:
  BareRead(Agent& agent, pid_t peer) : Bare(agent), peer_(peer) {
    // Only Yama knows this request, or needs it.
    prctl(PR_SET_PTRACER, peer);
  }

  void run(const Trial& trial, Bytes out, MutableBytes in) override {
    ++done_;
    if (client_) {
      shared_.source = out.data();
      shared_.offered = done_;
      return await(shared_.taken, done_);
    }
    await(shared_.offered, done_);
    const iovec local{in.data(), in.size()};
    const iovec remote{const_cast<std::byte*>(shared_.source.load()), in.size()};
    for (std::uint64_t left = trial.count; left > 0; --left) {
      if (process_vm_readv(peer_, &local, 1, &remote, 1, 0) != std::ssize(in)) {
        throw std::system_error(errno, std::generic_category(), "process_vm_readv");
      }
    }
    shared_.taken = done_;
  }

 private:
  pid_t peer_;
};

}  // namespace

void bare_agent(Agent& agent, std::span<char*> arguments) {
  const std::string kind = arguments.empty() ? "" : arguments[0];
  const pid_t peer = std::stoi(agent.swap(std::to_string(getpid())));
  const auto serve = [&](auto subject) { agent.serve(subject, kind); };
  if (kind == "line") return serve(BareLine(agent));
  if (kind == "ring") return serve(BareRing<1024, 8>(agent));
  if (kind == "pipeline") return serve(BareRing<16, 65536>(agent));
  if (kind == "read") return serve(BareRead(agent, peer));
  throw std::invalid_argument("no bare limit is called \"" + kind + '"');
}

}  // namespace heddle::versus
