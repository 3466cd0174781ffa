// The loop of the rows of ordinary work, which is the same for every library.
//
// A `Link` is a client and a server in one thread. It is made from a `Row`, derives from `Ends`, and has:
//
//     void send(const Step&), recv(const Step&), request(const Step&), get(const Step&), put(const Step&);
//     std::size_t progress_client(), progress_server();  // 0 if nothing happened
//     void pass_time();                                  // for a library whose clock is held
//
// The server receives tagged messages and answers requests. The client does the rest.
#pragma once

#include <cstring>
#include <utility>

#include "row.hpp"

namespace heddle::bench {

struct RequestHeader {
  std::uint64_t id = 0;      ///< The header of the reply.
  std::uint64_t offset = 0;  ///< Of the payload's place in the server's memory.
  std::uint64_t unused[2]{};
};

inline constexpr std::uint16_t request_handler = 1;
inline constexpr std::uint16_t reply_handler = 2;

/// One operation of a burst.
struct Step {
  std::size_t index = 0;  ///< Within its burst. Among many peers, it is also the peer's.
  std::uint64_t sent_tag = 0;
  std::uint64_t wanted_tag = 0;
  std::uint64_t mask = ~std::uint64_t{0};
  std::span<std::byte> at_client;
  std::span<std::byte> at_server;
  RequestHeader header;
};

/// What a link shares with the loop.
struct Ends {
  /// For each send, receive, get, put, request and reply that has ended, but not for the sending of a reply.
  void note_end(bool succeeded) {
    require(succeeded, "an operation failed");
    ++ended;
  }
  void note_reply(std::uint64_t id) {
    sum_of_replies += id;
    ++ended;
  }

  /// Ordinary memory, for the rows that need no other.
  void use_heap(const Row& row) {
    heap.resize(2 * row.memory_size() + 64);
    const std::span aligned = std::span(heap).subspan(-reinterpret_cast<std::uintptr_t>(heap.data()) % 64);
    client_memory = aligned.first(row.memory_size());
    server_memory = aligned.subspan(row.memory_size(), row.memory_size());
  }

  bool kernel_copies = false;  ///< In a row where another library may copy for itself.
  std::size_t ended = 0;
  std::uint64_t sum_of_replies = 0;
  std::span<std::byte> client_memory;
  std::span<std::byte> server_memory;
  std::vector<std::byte> heap;
};

template <class Link>
class Bursts {
 public:
  explicit Bursts(const Row& row) : row_(row), link_(row), steps_(row.burst()) {
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      const std::size_t offset = i * row.stride();
      steps_[i] = {.index = i,
                   .mask = row.has("masked") ? without_source : ~std::uint64_t{0},
                   .at_client = link_.client_memory.subspan(offset, row.size),
                   .at_server = link_.server_memory.subspan(offset, row.size),
                   .header = {.offset = offset}};
      sending_order_.push_back(&steps_[row.has("unordered") ? (7 * i + 11) % steps_.size() : i]);
    }
    const std::span source = row.has("get") ? link_.server_memory : link_.client_memory;
    std::uint64_t random = 1;
    for (std::size_t i = 0; i < source.size(); i += sizeof random) {
      random = random * 6364136223846793005 + 1442695040888963407;
      std::memcpy(&source[i], &random, sizeof random);
    }
  }

  void run() {
    // The rows that move most take fewer bursts, to save time.
    const std::size_t bursts = row_.memory_size() > std::size_t{1} << 20 ? 8 : 32;
    leave_waiting();
    if (row_.on_mlx5 && row_.size > 64 && !row_.is_zero_copy()) post_deep_burst();
    // Until protocols are chosen, pools have grown and windows are open.
    for (std::size_t i = 0; i < bursts / 2; ++i) run_burst();
    is_counting_ = true;
    profile(row_.name, bursts * steps_.size(), [&] {
      for (std::size_t i = 0; i < bursts; ++i) run_burst();
    });
    is_counting_ = false;
    if (row_.size > 256 && !row_.is_zero_copy() && !link_.kernel_copies) profile_copy();
    end_waiting();
  }

 private:
  static constexpr std::size_t deep = 1000;
  // As in MPI, a masked receive ignores the bits of a tag that name its source.
  static constexpr std::uint64_t without_source = ~(std::uint64_t{0xffff} << 32);
  static constexpr std::uint64_t source_bits = std::uint64_t{5} << 32;

  using Steps = std::vector<Step>;
  using Order = std::vector<const Step*>;

  void run_burst() {
    std::uint64_t sum_of_ids = 0;
    for (Step& step : steps_) {
      renew_tag(step);
      sum_of_ids += step.header.id = step.wanted_tag;
      std::memset((row_.has("get") ? step.at_client : step.at_server).data(), 0, row_.size);
    }
    link_.sum_of_replies = 0;
    post_burst();
    finish(row_.is_one_sided() ? steps_.size() : 2 * steps_.size());
    // Until the client has mapped the server's memory, a put ends before the server has taken all of it.
    for (int turn = 0; !is_counting_ && turn < 100 && !has_arrived(); ++turn) {
      link_.pass_time();
      link_.progress_server();
    }
    require(!row_.has("request") || link_.sum_of_replies == sum_of_ids, "the wrong replies arrived");
    require(has_arrived(), "the wrong bytes arrived");
  }

  /// How many staging buffers a burst needs depends on when the card reports completions. This takes the most.
  void post_deep_burst() {
    constexpr std::size_t bursts = 5;
    for (Step& step : steps_) renew_tag(step);
    for (std::size_t i = 0; i < bursts; ++i) post_burst();
    finish(bursts * 2 * steps_.size());
  }

  [[nodiscard]] bool has_arrived() const {
    return std::ranges::all_of(steps_, [&](const Step& step) {
      return std::memcmp(step.at_client.data(), step.at_server.data(), row_.size) == 0;
    });
  }

  void renew_tag(Step& step) {
    step.wanted_tag = ++last_tag_;
    step.sent_tag = step.wanted_tag | (row_.has("masked") ? source_bits : 0);
  }

  void post_burst() {
    if (row_.has("request")) return post_each([](Link& link, const Step& step) { link.request(step); });
    if (row_.has("get")) return post_each([](Link& link, const Step& step) { link.get(step); });
    if (row_.has("put")) return post_each([](Link& link, const Step& step) { link.put(step); });
    const auto receive_all = [](Link& link, const Steps& steps) {
      for (const Step& step : steps) link.recv(step);
    };
    toggled(receive_all, link_, steps_);
    post_each([](Link& link, const Step& step) { link.send(step); });
  }

  template <class Post>
  void post_each(Post post) {
    const auto all = [](Post each, Link& link, const Order& order) {
      for (const Step* step : order) each(link, *step);
    };
    toggled(all, post, link_, sending_order_);
  }

  /// The server and the client take turns, and each polls until it finds nothing.
  void finish(std::size_t ends) {
    int idle_turns = 0;
    do {
      const bool server_worked = poll_dry([](Link& link) { return link.progress_server(); });
      const bool client_worked = poll_dry([](Link& link) { return link.progress_client(); });
      if (server_worked || client_worked || link_.ended >= ends) continue;
      require(++idle_turns < 500, "what was posted did not end");
      std::this_thread::sleep_for(idle_turns * std::chrono::microseconds(200));
      if (!is_counting_) link_.pass_time();
    } while (link_.ended < ends);
    require(std::exchange(link_.ended, 0) == ends, "more has ended than was due");
  }

  template <class Poll>
  bool poll_dry(Poll poll) {
    // The software NIC lags, and copies slowly. This keeps the polls that would wait for it out of the count.
    const std::chrono::nanoseconds lag(steps_.size() * (70'000 + row_.size));
    if (row_.on_mlx5) std::this_thread::sleep_for(is_counting_ ? lag : lag / 2);
    const auto until_dry = [](Poll once, Link& link) {
      if (once(link) == 0) return false;
      while (once(link) != 0) continue;
      return true;
    };
    return toggled(until_dry, poll, link_);
  }

  /// Posts the receives, or sends the messages, that wait throughout the row.
  void leave_waiting() {
    waiting_.resize(row_.has("deep") || row_.has("backlog") ? deep : row_.has("standing") ? 1 : 0, steps_.front());
    for (std::size_t i = 0; i < waiting_.size(); ++i) {
      Step& step = waiting_[i];
      renew_tag(step);
      if (row_.has("mixed")) step.mask ^= (i % 4) << 60;
      row_.has("backlog") ? link_.send(step) : link_.recv(step);
    }
    finish(row_.has("backlog") ? waiting_.size() : 0);
  }

  void end_waiting() {
    for (const Step& step : waiting_) row_.has("backlog") ? link_.recv(step) : link_.send(step);
    finish(row_.has("backlog") ? waiting_.size() : 2 * waiting_.size());
  }

  void profile_copy() {
    const auto copy = [](std::byte* to, const std::byte* from, std::size_t size) { std::memcpy(to, from, size); };
    std::byte* const to = link_.server_memory.data();
    const std::byte* const from = link_.client_memory.data();
    profile("copy", 1, [&] { toggled(copy, to, from, row_.size); });
  }

  const Row& row_;
  Link link_;
  Steps steps_;
  Order sending_order_;
  Steps waiting_;
  std::uint64_t last_tag_ = 0;
  bool is_counting_ = false;
};

}  // namespace heddle::bench
