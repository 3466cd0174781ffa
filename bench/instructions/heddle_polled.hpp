// Heddle's link for polled.hpp.
#pragma once

#include "heddle_pair.hpp"
#include "polled.hpp"

namespace heddle::bench::polled {

class HeddleLink {
 public:
  explicit HeddleLink(const Row& row) : pair_(row) {}

  [[nodiscard]] const Words& target() const { return target_; }
  std::size_t progress_sender() { return pair_.client.progress(); }
  std::size_t progress_receiver() { return pair_.server.progress(); }

  bool put(const std::uint64_t& value, std::size_t slot) {
    return out_.put(bytes_of(value), key_, slot * sizeof value).status().ok();
  }
  bool send(const std::uint64_t& value) { return out_.send(tag, bytes_of(value)).status().ok(); }

  [[nodiscard]] std::array<Put, burst> list_puts(const Words& values) const {
    std::array<Put, burst> puts;
    for (std::size_t i = 0; i < burst; ++i) puts[i] = {bytes_of(values[i]), key_, i * sizeof values[i]};
    return puts;
  }
  bool put_batch(std::span<const Put> puts) { return out_.put_batch(puts).status().ok(); }

  template <class Meanwhile>
  bool receive(std::uint64_t& into, Meanwhile meanwhile) {
    const auto receive = post_receive(into);
    if (!meanwhile()) return false;
    poll_until([&] { return receive.ready(); }, [&] { progress_receiver(); });
    return is_whole(receive);
  }
  bool take_arrived(std::uint64_t& into) { return is_whole(post_receive(into)); }

  /// Returns once the sender's next poll will find what the receiver has sent back.
  bool flush_credits() {
    const auto flush = in_.flush();
    poll_until([&] { return flush.ready(); }, [&] { progress_receiver(); });
    return flush.status().ok();
  }

  template <class Meanwhile>
  bool flush(Meanwhile meanwhile) {
    const auto flush = out_.flush();
    meanwhile();
    poll_until([&] { return flush.ready(); }, [&] { progress_sender(); });
    return flush.status().ok();
  }

 private:
  static bool is_whole(const Operation<Received>& receive) {
    if (!receive.status().ok()) return false;
    return receive.result().length == sizeof(std::uint64_t);
  }
  Operation<Received> post_receive(std::uint64_t& into) { return pair_.server.recv(tag, bytes_of(into)); }

  Words target_{};
  Pair pair_;
  Endpoint out_ = pair_.to_server.front();
  Endpoint in_ = pair_.to_client.front();
  Region region_ = pair_.server.expose(bytes_of(target_), Access::write);
  Key key_ = region_.key_for(in_);
};

}  // namespace heddle::bench::polled
