#include <list>

#include "faults/dice.hpp"
#include "rpc/storm/board.hpp"
#include "support/buffer.hpp"

namespace heddle::test::storm {
namespace {

constexpr std::size_t mebibyte = 1 << 20;
constexpr std::size_t depth = 12;

enum class Fate : std::uint8_t { finish, time_out, cancel, destroy };

/// One call. All but its timing follows from the seed and its number.
struct Job {
  Order order{};
  Fate fate = Fate::finish;
  Block request, to_read, to_write, reply;
  bool lends = false;
  bool owns_reply = false;
  Clock::time_point posted, due = Clock::time_point::max();
  Operation<rpc::Reply> call;

  [[nodiscard]] bool is_echo() const { return request.size() < sizeof(Order); }
};

class Client {
 public:
  Client(Board& board, const Shift& shift) : board_(board), shift_(shift) {}

  void run() {
    client_.connect({.timeout = 60s}).get();
    auto last_end = Clock::now();
    for (std::uint64_t posted = 0; posted < shift_.count || !jobs_.empty();) {
      for (; posted < allowance() && jobs_.size() < depth; ++posted) post(shift_.first + posted);
      worker_.wait_for(jobs_.empty() ? 1ms : 100us);
      if (jobs_.remove_if([this](Job& job) { return advance(job); }) != 0 || jobs_.empty()) last_end = Clock::now();
      if (Clock::now() > last_end + 120s) fail("call " + std::to_string(jobs_.front().order.number) + " hangs");
    }
    if (shift_.is_victim) return;
    client_.call("echo").get();
    const rpc::CallCounters counters = client_.metrics().counters();
    require(counters.connections == 1 && worker_.counters().lost_connections == 0, "a client has lost its connection");
    require(counters.calls == 0, "a client has leaked a call");
    worker_.shutdown().get();
  }

 private:
  [[nodiscard]] std::uint64_t allowance() const {
    return shift_.is_witness ? board_.witness_allowance.load() : shift_.count;
  }

  /// Each power of two is as likely as another.
  static std::size_t draw_size(Dice& dice, unsigned most_bits) { return dice.below(1ULL << dice.below(most_bits + 1)); }

  void plan(Job& job, Dice& dice) {
    // Of the request, the reply, what is read and what is written. One of them may be large.
    std::array<std::size_t, 4> sizes{};
    for (std::size_t& size : sizes) size = draw_size(dice, 12);
    if (!dice.one_in(8)) sizes[0] += sizeof(Order);
    job.lends = dice.one_in(2);
    const bool is_huge = job.order.number % 200 == 7;
    const std::size_t huge = dice.one_in(8) ? 16 * mebibyte : mebibyte + 1 + dice.below(15 * mebibyte);
    if (is_huge) sizes[0] += sizeof(Order);
    sizes[dice.below(job.lends ? 4 : 2)] = is_huge ? huge : draw_size(dice, 20);
    board_.over_a_mebibyte += is_huge ? 1 : 0;
    if (dice.one_in(10)) job.fate = static_cast<Fate>(1 + dice.below(3));
    job.owns_reply = dice.one_in(2);

    job.request.resize(sizes[0]);
    job.lends &= !job.is_echo();
    job.order.reply_size = job.is_echo() ? sizes[0] : sizes[1];
    job.order.delay = std::chrono::microseconds(dice.one_in(4) ? draw_size(dice, 11) : 0);
    if (job.is_echo()) {
      fill(job.request, job.order.reply_seed());
    } else {
      std::memcpy(job.request.data(), &job.order, sizeof job.order);
      fill(std::span(job.request).subspan(sizeof job.order), job.order.number);
    }
    job.reply.resize(job.owns_reply ? 0 : job.order.reply_size);
    job.to_read.resize(job.lends ? sizes[2] : 0);
    job.to_write.resize(job.lends ? sizes[3] : 0);
    fill(job.to_read, job.order.read_seed());
  }

  void post(std::uint64_t number) {
    Dice dice(board_.seed, number);
    Job& job = jobs_.emplace_back();
    job.order.number = number;
    plan(job, dice);
    // Anywhere in the life of a call of its size.
    const auto bytes = job.request.size() + job.order.reply_size + job.to_read.size() + job.to_write.size();
    const std::chrono::nanoseconds moment(1 + (dice.below(usual_latency_.count() + bytes) >> dice.below(4)));
    rpc::CallOptions options{.timeout = job.fate == Fate::time_out ? moment : dice.one_in(2) ? no_timeout : 1h};
    if (!job.owns_reply) options.reply_into = job.reply;
    const std::array lent{rpc::readable(job.to_read), rpc::writable(job.to_write)};
    job.posted = Clock::now();
    if (job.fate == Fate::cancel || job.fate == Fate::destroy) job.due = job.posted + moment;
    job.call = job.lends ? client_.call("lend", job.request, lent, options)
                         : client_.call(job.is_echo() ? "echo" : "plain", job.request, options);
  }

  /// Returns whether it has ended.
  bool advance(Job& job) {
    if (!job.call.ready() && Clock::now() >= job.due) {
      job.due = Clock::time_point::max();
      if (job.fate == Fate::destroy) {
        job.call = {};
        conclude(job, Status(Code::cancelled));
        return true;
      }
      job.call.cancel();
    }
    if (!job.call.ready()) return false;
    conclude(job, job.call.status());
    return true;
  }

  void conclude(Job& job, const Status& status) {
    const std::uint64_t number = job.order.number;
    const Code expected = job.fate == Fate::time_out ? Code::timed_out
                          : job.fate == Fate::finish ? Code::ok
                                                     : Code::cancelled;
    if (status.ok()) {
      const rpc::Reply reply = job.call.get();
      if (reply.size() != job.order.reply_size || !has_pattern(reply.bytes(), job.order.reply_seed()) ||
          !has_pattern(job.to_write, job.order.write_seed()))
        fail("the wrong bytes came back, in call " + std::to_string(number));
      usual_latency_ += (Clock::now() - job.posted - usual_latency_) / 8;
    } else if (status.code() != expected && !shift_.is_victim) {
      fail("call " + std::to_string(number) + " has failed: " + status.message());
    }
    using Verdict = Board::Entry::Verdict;
    if (!job.is_echo() && status.ok()) board_.entries[number].verdict = Verdict::has_run;
    if (!rpc::may_have_run(status)) board_.entries[number].verdict = Verdict::has_not_run;
    for (Block* block : {&job.request, &job.to_read, &job.to_write, &job.reply})
      quarantine_.add(std::move(*block), number);
    ++board_.ended;
    board_.victims_calls += shift_.is_victim ? 1 : 0;
    board_.witness_calls += shift_.is_witness ? 1 : 0;
    board_.given_up += job.fate != Fate::finish ? 1 : 0;
    board_.cut_short += status.ok() ? 0 : 1;
  }

  Board& board_;
  Shift shift_;
  Quarantine quarantine_;
  std::chrono::nanoseconds usual_latency_ = 100us;
  Context context_{settings_from("HEDDLE_TEST_CLIENT")};
  Worker worker_{context_};
  rpc::Client client_{worker_, "127.0.0.1:" + std::to_string(board_.port)};
  std::list<Job> jobs_;
};

}  // namespace

void run_client(Board& board, const Shift& shift) { Client(board, shift).run(); }

}  // namespace heddle::test::storm
