#pragma once

#include "faults/chaos/side.hpp"

namespace heddle::test::chaos {

inline constexpr HandlerId request_handler = 1;
inline constexpr HandlerId reply_handler = 2;

/// Exchanges of tagged and active messages. A sender wipes its buffer as soon as the send has ended.
class Messages {
 public:
  explicit Messages(Side& side) : side_(side) {}

  Errand send_tagged(unsigned lane, Topic topic);
  Errand receive_stream();
  Errand receive_loose();
  Errand send_active(unsigned lane);
  Errand cancel_receive(unsigned lane);
  Errand on_request(Message message);
  void on_reply(const Message& message);

  [[nodiscard]] bool awaits_replies() const { return replies_owed_ != 0; }
  // Sums of the messages' tags.
  [[nodiscard]] Tag sent() const { return sent_; }
  [[nodiscard]] Tag received() const { return received_; }

 private:
  void check_received(const Ending& ending, Buffer& buffer, Tag tag, std::size_t size);

  Side& side_;
  std::uint32_t streamed_ = 0;
  std::uint32_t stream_receives_ = 0;
  std::uint32_t last_request_ = 0;
  std::uint32_t replies_owed_ = 0;
  Tag sent_ = 0;
  Tag received_ = 0;
};

}  // namespace heddle::test::chaos
