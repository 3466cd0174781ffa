// Random moves on a real connection, held against ordering_model.hpp. HEDDLE_TEST_SEED picks the first seed.
#include <cstdlib>
#include <random>
#include <set>

#include "conformance/ordering_model.hpp"
#include "conformance/side.hpp"

namespace heddle::test {
namespace {

using Post = OrderingModel::Post;
using PostKind = OrderingModel::Kind;

constexpr std::size_t moves_in_episode = 40;
constexpr std::size_t backlog_limit = 8;
constexpr std::size_t slot_size = 300'000;
constexpr std::size_t put_slots = 8;
/// Marks a send that the owner leaves waiting, which holds up the flushes behind it.
constexpr Tag waiting_bit = Tag{1} << 32;

/// What was really posted.
struct Played {
  Post* post;
  Operation<> handle;
  MutableBytes landing;  ///< A put's.
  bool is_held = true;
  bool has_message = false;
  bool may_time_out = false;
  bool has_ended = false;  ///< Kept for a flush only.
};

/// One connection's life. The owner is a worker of its own, so that transfers stall while it makes no progress.
class Episode {
 public:
  Episode(Worker& poster, Worker& owner, Listener& listener, std::uint64_t seed)
      : poster_(poster), owner_(owner), random_(seed) {
    auto dialled = poster.connect(listener.address());
    auto accepted = listener.accept();
    run_until([&] { return dialled.ready() && accepted.ready(); });
    near_ = dialled.get();
    far_ = accepted.get();
    key_ = region_.key_for(far_);
    fill(source_.bytes(), 1);
    next_message_ = far_.recv({0, waiting_bit}, {});
  }

  void play() {
    for (std::size_t count = 0; count < moves_in_episode && !is_aborted_; ++count) move();
    close();
  }

 private:
  std::size_t roll(std::size_t sides) { return random_() % sides; }

  void move() {
    for (Played& played : played_) played.post->can_be_read = played.is_held && played.handle.ready();
    const std::size_t choice = roll(100);
    if (choice < 14) return dispose(put({}));
    if (choice < 20) return dispose(put({.notify = model_.posts.size()}));
    if (choice < 22) return put_until_timeout();
    if (choice < 28) return dispose(put_past_the_end());
    if (choice < 42) return dispose(send(roll(3) != 0, 0));
    if (choice < 45) return dispose(send(false, waiting_bit));
    if (choice < 62) return flush();
    if (choice < 84) return touch_a_handle();
    if (choice < 92) return turn(roll(2) == 0);
    run_until([&] { return near_.counters().backlog == 0; });
  }

  /// The counter shows a full backlog without reading the status, which would count as being told.
  template <class Call>
  Played& play_post(Post& post, Call call) {
    const std::uint64_t full = near_.counters().full;
    Played& played = played_.emplace_back(Played{&post, call()});
    if (near_.counters().full != full) {
      REQUIRE(post.expected == Code::ok);
      model_.fail(post, Code::full);
    }
    return played;
  }

  Played& put(const PutOptions& options) {
    // Short puts follow the slots of the long ones.
    const bool is_long = long_puts_ < put_slots && roll(2) == 0;
    const std::size_t offset = is_long ? slot_size * long_puts_++ : slot_size * put_slots + 8 * model_.posts.size();
    const Bytes data = source_.bytes().first(is_long ? slot_size : 8);
    Played& played = play_post(model_.post(PostKind::transfer, options.notify.has_value()),
                               [&] { return near_.put(data, key_, offset, options); });
    played.landing = target_.bytes().subspan(offset, data.size());
    played.has_message = options.notify.has_value();
    return played;
  }

  Played& put_past_the_end() {
    Post& post = model_.post(PostKind::transfer);
    model_.fail(post, Code::access_denied);
    return played_.emplace_back(Played{&post, near_.put(source_.bytes(), key_, key_.size())});
  }

  void put_until_timeout() {
    Played& played = put({.timeout = 1ns});
    may_abort_ = true;
    while (!played.handle.ready()) turn(false);
    may_abort_ = false;
    const Status status = played.handle.status();
    is_aborted_ = status == Mentions{"was aborted"};
    if (status == Code::timed_out) {
      model_.fail(*played.post, Code::timed_out);
      played.landing = {};  // Some of it may land.
    }
    read(played, status);
  }

  Played& send(bool after_prior, Tag marks) {
    Post& post = model_.post(PostKind::message, after_prior);
    // With a timeout, a send that lacks credits does not poll, so a flush ends only where this test looks.
    const SendOptions options{.after_prior = after_prior, .timeout = 1h};
    const Bytes data = source_.bytes().first(marks != 0 ? slot_size : 0);
    Played& played = play_post(post, [&] { return near_.send(post.order | marks, data, options); });
    played.has_message = marks == 0;
    return played;
  }

  void flush() {
    const std::uint64_t backlog = near_.counters().backlog;
    if (backlog >= 2 * backlog_limit) return;
    const bool is_timed = roll(3) == 0;
    Played& played = played_.emplace_back(
        Played{&model_.post(PostKind::flush), near_.flush({.timeout = is_timed ? 1ns : no_timeout})});
    played.may_time_out = is_timed;
    while (is_timed && !played.handle.ready()) turn(false);
    if (is_timed) CHECK(near_.counters().backlog <= backlog);
    dispose(played);
  }

  /// Keeps the handle, detaches it, or gives it a callback.
  void dispose(Played& played) {
    const std::size_t choice = roll(3);
    // A notification that fails later would be lost at a moment that the model cannot know.
    const bool is_notification = played.has_message && played.post->kind == PostKind::transfer;
    if (choice == 0 && (!is_notification || played.handle.ready())) {
      played.handle.detach();
      played.is_held = played.post->has_handle = false;
    } else if (choice == 1) {
      played.is_held = false;
      played.handle.then([this, &played](const Status& status) {
        note_ended_flushes(played.post->order);
        if (played.post->kind == PostKind::flush && !std::exchange(played.has_ended, true))
          model_.end_flush(*played.post);
        read(played, status);
      });
    }
  }

  void touch_a_handle() {
    std::vector<Played*> held;
    for (Played& played : played_) {
      if (played.is_held) held.push_back(&played);
    }
    if (held.empty()) return;
    // Recent ones are the likeliest not to have started.
    Played& played = *held[held.size() - 1 - roll(1 + roll(held.size()))];
    const bool is_flush = played.post->kind == PostKind::flush;
    if (roll(2) == 0 && (played.handle.ready() || is_flush)) {
      played.handle = {};
      played.is_held = played.post->has_handle = false;
    } else if (played.handle.ready()) {
      read(played, played.handle.status());
    } else {
      cancel(played);
    }
  }

  void cancel(Played& played) {
    Post& post = *played.post;
    played.handle.withdraw();
    if (post.kind == PostKind::flush) REQUIRE(played.handle.ready());
    if (!played.handle.ready()) return;
    played.has_ended = true;
    const bool was_held_back = post.kind == PostKind::transfer && post.expected == Code::prior_failed;
    model_.fail(post, was_held_back ? Code::prior_failed : Code::cancelled);
    OrderingModel::tell(post);
  }

  void read(const Played& played, const Status& status) const {
    if (is_aborted_ || (may_abort_ && status == Code::aborted) || (played.may_time_out && status == Code::timed_out))
      return;
    CAPTURE(played.post->order);
    CHECK(status == played.post->expected);
    OrderingModel::tell(*played.post);
  }

  void note_ended_flushes(std::size_t before) {
    for (Played& played : played_) {
      if (played.post->order >= before || played.post->kind != PostKind::flush || !played.is_held) continue;
      if (played.handle.ready() && !std::exchange(played.has_ended, true)) model_.end_flush(*played.post);
    }
  }

  void turn(bool with_owner) {
    poster_.progress();
    note_ended_flushes(SIZE_MAX);
    if (!with_owner) return;
    owner_.progress();
    while (next_message_.status().ok()) {
      note_arrival(next_message_.result().tag);
      next_message_ = far_.recv({0, waiting_bit}, {});
    }
    if (takes_waiting_sends_) take_waiting_sends();
  }

  /// Bounded by run_processes.
  template <class Done>
  void run_until(Done is_done) {
    takes_waiting_sends_ = bool(far_);
    while (!is_done()) turn(true);
    takes_waiting_sends_ = false;
  }

  void take_waiting_sends() {
    const Match waiting{waiting_bit, waiting_bit};
    while (far_.probe(waiting).status().ok()) far_.recv(waiting, {}).then([](const Status&, Received) {});
  }

  void note_arrival(std::size_t order) {
    CAPTURE(order);
    CHECK((arrivals_.empty() || order > *arrivals_.rbegin()));
    arrivals_.insert(order);
    const Post& message = model_.posts.at(order);
    CHECK(message.expected == Code::ok);
    for (const Played& put : played_) {
      if (message.after_prior && put.post->order <= order && put.post->expected == Code::ok)
        CHECK(has_pattern(put.landing, 1));
    }
  }

  void close() {
    auto own = near_.close();
    auto peers = far_.closed();
    run_until([&] { return own.ready() && peers.ready() && near_.closed().ready(); });
    turn(true);
    if (is_aborted_) {
      CHECK(own.status() == Code::aborted);
      CHECK(peers.status() == Code::peer_lost);
      return;
    }
    CHECK(own.status() == model_.own_close());
    CHECK(peers.status() == model_.peers_close());
    for (const Played& played : played_) {
      const Post& post = *played.post;
      CAPTURE(post.order);
      if (played.is_held) read(played, played.handle.status());
      if (played.has_message) CHECK(arrivals_.contains(post.order) == (post.expected == Code::ok));
      // A put whose notification was held back may or may not be made.
      if (!played.landing.empty() && post.expected != Code::prior_failed)
        CHECK(has_pattern(played.landing, 1) == (post.expected == Code::ok));
    }
  }

  Worker& poster_;
  Worker& owner_;
  std::mt19937_64 random_;
  Zeros source_{slot_size};
  Zeros target_{slot_size * put_slots + 8 * moves_in_episode};
  Region region_ = owner_.expose(target_.bytes(), Access::write);
  Endpoint near_;
  Endpoint far_;
  Key key_;
  OrderingModel model_;
  std::deque<Played> played_;
  Operation<Received> next_message_;
  std::set<std::size_t> arrivals_;
  std::size_t long_puts_ = 0;
  bool takes_waiting_sends_ = false;
  bool may_abort_ = false;
  bool is_aborted_ = false;
};

}  // namespace

TEST_CASE("flush, close and after_prior follow their model, through failures, timeouts and cancels") {
  run_pair(
      [](Side& side) {
        const char* const chosen = std::getenv("HEDDLE_TEST_SEED");
        const std::uint64_t first = chosen ? std::stoull(chosen) : 1;
        Worker owner(side.context);
        Listener listener = owner.listen("127.0.0.1:0");
        const std::size_t episodes = sized(3000, side.peer.info().emulated ? 12 : 60);
        for (std::uint64_t seed = first; seed < first + episodes; ++seed) {
          CAPTURE(seed);
          Episode(*side.worker, owner, listener, seed).play();
        }
        side.sync_idle();
      },
      [](Side& side) { side.sync_idle(); },
      {{"protocol.backlog", std::to_string(backlog_limit)}, {"peer.grace", "20ms"}, {"log.level", "error"}});
}

}  // namespace heddle::test
