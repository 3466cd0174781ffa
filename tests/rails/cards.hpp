// The software NIC's cards, which both sides have.
#pragma once

#include "rails/side.hpp"
#include "support/softnic_control.hpp"

namespace heddle::test {

inline Settings on_cards(const char* count = "auto") {
  return Settings().set("provider", "verbs").set("rails.count", count);
}
inline Settings quick(Settings settings) {
  return settings.set("rails.silence", "10ms").set("verbs.ack_timeout", "14");
}

inline std::string card(std::uint64_t number) { return "mlx5_" + std::to_string(number); }
inline std::string card_of(const RailInfo& rail) { return rail.device.substr(0, rail.device.find('/')); }

/// For four.toml: no fault outlasts a test.
struct Cards {
  Cards() = default;
  Cards(const Cards&) = delete;
  Cards& operator=(const Cards&) = delete;
  ~Cards() {
    for (const std::uint64_t number : {0, 1, 2, 3}) set_fault(card(number), "restore");
  }
};

}  // namespace heddle::test
