#pragma once

#include "connection/lane_opener.hpp"

namespace heddle::detail {

/// The listener's side of opening lanes: it asks for them, and gives each a port.
class LaneResponder final : public LaneOpener {
 public:
  using LaneOpener::LaneOpener;

  bool handle(Frame& frame) override;

 private:
  struct Proposal {
    std::uint32_t twin = no_twin;
    std::string port;
    std::string address;
    std::string host;    ///< Of its interface, for a provider that takes sockets.
    std::string failed;  ///< Our ports that it has tried, a line each.
  };

  void advance() override;
  void give_up_attempt(const Status& why) override;
  void on_deadline() override { advance(); }

  [[nodiscard]] std::string choose_port() const;
  [[nodiscard]] heddle_reach reach_from(const Route& route) const;
  void agree();

  Proposal proposal_;
  std::string address_;  ///< Of the current attempt's lane.
  bool has_agreed_ = false;
  bool has_asked_for_spare_ = false;
  bool had_suspect_ = false;
};

}  // namespace heddle::detail
