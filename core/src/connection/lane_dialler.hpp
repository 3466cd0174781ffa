#pragma once

#include "connection/lane_opener.hpp"

namespace heddle::detail {

/// The dialler's side of opening lanes: when to try, and which port.
///
/// A round tries every pair of ports that could add a lane. If some are still lacking it rests, longer each time, and
/// then waits for another large transfer, unless the connection has no lane to spare and needs one.
class LaneDialler final : public LaneOpener {
 public:
  using LaneOpener::LaneOpener;

  bool handle(Frame& frame) override;

 private:
  /// What this round has found of one of our ports.
  struct Tries {
    std::vector<std::string> failed;  ///< The listener's ports.
    bool is_over = false;
  };

  void advance() override;
  void give_up_attempt(const Status& why) override;
  void on_deadline() override;

  void note_trouble();
  [[nodiscard]] bool is_round_due() const noexcept;
  bool begin_attempt();
  void propose(std::string_view address);
  void on_agreed(Frame& frame);
  void succeed();
  void end_round();
  void rest(unsigned doublings);
  [[nodiscard]] bool is_hopeless() noexcept;

  std::map<std::string, Tries> tries_;
  std::uint32_t twin_ = no_twin;
  std::string listeners_port_;  ///< In the current attempt, once it has answered.
  Interface interface_;
  bool is_in_round_ = false;
  bool is_resting_ = false;
  bool has_demand_ = takes_sockets();
  bool listener_needs_spare_ = false;
  bool had_suspect_ = false;
  bool has_timed_out_ = false;  ///< In this round, like the next.
  bool has_proposed_ = false;
  unsigned failed_rounds_ = 0;
  unsigned slow_rounds_ = 0;  ///< Those in which an attempt timed out.
  std::uint64_t losses_ = 0;
  unsigned rounds_without_lane_ = 0;  ///< Those in a row that began with none.
  Clock::time_point first_without_lane_;
  Status last_problem_;
};

}  // namespace heddle::detail
