#pragma once

#include "remotes.hpp"

namespace heddle::fabric {

/// An endpoint's sends. Calls return 0 or a negative FI_E* number, and throw if memory runs out.
class Sends : public Direction {
 public:
  explicit Sends(Remotes& remotes) noexcept : remotes_(remotes) {}

  [[gnu::always_inline]] ssize_t post(const Call& call) {
    Remote* const remote = remotes_.known(call.address);
    const bool is_plain = call.buffers.size() == 1 && (call.flags & FI_TRANSMIT_COMPLETE) == 0 &&
                          ((call.flags & FI_INJECT) == 0 || call.buffers[0].iov_len <= inject_size);
    if (!remote || !is_plain || !remote->out.try_send(call.tag, Pieces<Bytes>::only(call.buffers), options_of(call)))
      return post_slowly(Call(call));
    succeed(call.flags, entry_of(call));
    return 0;
  }
  /// Posts those that have waited for it, or fails them.
  void on_settled(Remote& remote);
  /// False if no send has that context.
  bool cancel(const void* context);
  /// Whether the caller may think a message sent that is still here.
  [[nodiscard]] bool holds_injects() noexcept {
    return find_if([](const Post& send) { return (send.call.flags & FI_INJECT) != 0; }) != nullptr;
  }

 private:
  static SendOptions options_of(const Call& call) noexcept {
    return {.immediate = static_cast<std::uint32_t>(call.data)};
  }
  static fi_cq_tagged_entry entry_of(const Call& call) noexcept {
    return {.op_context = call.context, .flags = FI_SEND | kind_of(call.tag)};
  }

  ssize_t post_slowly(const Call& call);
  ssize_t inject(Post& send, Remote& remote);
  static Operation<> start(const Post& send, Remote& remote) noexcept;
  void follow(Post& send, Remote& remote, Operation<> operation);
  void on_sent(Post& send, Remote& remote, const Status& status);
  void finish(Post& send, const Status& status);

  Remotes& remotes_;
};

}  // namespace heddle::fabric
