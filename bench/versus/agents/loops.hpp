// The measuring loops, which are the same for every library.
#pragma once

#include <array>
#include <stdexcept>
#include <vector>

#include "agents/agent.hpp"

namespace heddle::versus {

struct RequestHeader {
  std::uint64_t id = 0;  ///< The header of the reply.
  std::array<std::uint64_t, 3> unused{};
};

inline constexpr std::uint16_t request_handler = 1;
inline constexpr std::uint16_t reply_handler = 2;

/// What a link's handlers share with the loop. The server's copies a request's payload to `into`, and replies to its
/// sender. The client's takes the reply.
struct Calls {
  void note(std::uint64_t id) {
    ++count;
    sum_of_ids += id;
  }

  MutableBytes into;
  std::uint64_t count = 0;
  std::uint64_t sum_of_ids = 0;
  bool has_failed = false;
};

/// `Link` posts operations, each into a slot that is free, and polls until a slot's operation has ended:
///
///     Calls calls;
///     void expect(const Trial&);
///     void send(Link::Send&, Bytes);
///     void recv(Link::Recv&, MutableBytes);
///     void request(Link::Send&, const RequestHeader&, Bytes);
///     void wait(Link::Send& or Link::Recv&);  // throws if it failed
///     void progress();
///
/// As in ucx_perftest and the OSU benchmarks, all the operations of a window use one buffer.
template <class Link>
class Loops final : public Subject {
 public:
  Loops(Link& link, bool client) : link_(link), client_(client) {}

  void progress() override { link_.progress(); }

  void run(const Trial& trial, Bytes out, MutableBytes in) override {
    link_.expect(trial);
    if (trial.pattern == Pattern::pingpong) {
      client_ ? ping(trial.count, out, in) : pong(trial.count, out, in);
    } else if (trial.pattern == Pattern::request) {
      exchange_requests(trial, out, in);
    } else if (client_) {
      link_.recv(receives_[0], {});
      slide(trial, sends_.data(), [&](auto& slot) { link_.send(slot, out); });
      link_.wait(receives_[0]);
    } else {
      slide(trial, receives_.data(), [&](auto& slot) { link_.recv(slot, in); });
      link_.send(sends_[0], {});
      link_.wait(sends_[0]);
    }
  }

 private:
  // Each side posts its next receive while its own message travels.
  void ping(std::uint64_t count, Bytes out, MutableBytes in) {
    for (; count > 0; --count) {
      link_.send(sends_[0], out);
      link_.recv(receives_[0], in);
      link_.wait(sends_[0]);
      link_.wait(receives_[0]);
    }
  }

  void pong(std::uint64_t count, Bytes out, MutableBytes in) {
    link_.recv(receives_[0], in);
    for (; count > 0; --count) {
      link_.wait(receives_[0]);
      link_.send(sends_[0], out);
      if (count > 1) link_.recv(receives_[0], in);
      link_.wait(sends_[0]);
    }
  }

  void exchange_requests(const Trial& trial, Bytes out, MutableBytes in) {
    Calls& calls = link_.calls = {.into = in};
    // No request may come before the server has a place for it.
    if (client_) {
      link_.recv(receives_[0], {});
      link_.wait(receives_[0]);
      send_requests(trial, out);
    } else {
      link_.send(sends_[0], {});
      link_.wait(sends_[0]);
    }
    while (calls.count < trial.count) link_.progress();
    if (calls.has_failed || calls.sum_of_ids != trial.count * (trial.count - 1) / 2) {
      throw std::runtime_error("a request or a reply went wrong");
    }
  }

  void send_requests(const Trial& trial, Bytes out) {
    std::uint64_t sent = 0;
    slide(trial, sends_.data(), [&](auto& slot) {
      while (sent - link_.calls.count == trial.window) link_.progress();
      RequestHeader& header = headers_[&slot - sends_.data()];
      header.id = sent++;
      link_.request(slot, header, out);
    });
  }

  /// Keeps a window of operations posted: each is waited for only when its slot is needed again.
  template <class Slot, class Post>
  void slide(const Trial& trial, Slot* first, Post post) {
    const std::span slots(first, std::min<std::uint64_t>(trial.window, trial.count));
    for (Slot& slot : slots) post(slot);
    for (std::uint64_t left = trial.count - slots.size(); left > 0;) {
      const std::span turn = slots.first(std::min<std::uint64_t>(slots.size(), left));
      for (Slot& slot : turn) {
        link_.wait(slot);
        post(slot);
      }
      left -= turn.size();
    }
    for (Slot& slot : slots) link_.wait(slot);
  }

  Link& link_;
  bool client_;
  std::vector<typename Link::Send> sends_{largest_window};
  std::vector<typename Link::Recv> receives_{largest_window};
  std::vector<RequestHeader> headers_{largest_window};
};

}  // namespace heddle::versus
