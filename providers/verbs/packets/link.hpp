// Which Ethernet port a packet queue uses, and what the kernel says of it.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "device.hpp"
#include "options.hpp"

namespace heddle::verbs::packets {

struct Interface {
  std::string name;  ///< Empty if sysfs shows none, as when it is in another network namespace.
  std::uint32_t mtu = 1500;
  std::array<std::uint8_t, 6> address{};
};

struct Link {
  std::shared_ptr<Device> device;
  std::uint8_t port = 1;
  Interface interface;

  /// The first port that can steer. `name` is a device's or an interface's, or empty. Throws `Failure`, with the reason
  /// for each port, if there is none.
  static Link choose(const std::string& name, std::optional<std::uint32_t> port);

  /// Such as "mlx5_0 port 1".
  [[nodiscard]] std::string place() const;
  /// The frames that have found no buffer, in all of the port's verbs queues. It wraps. Empty if the driver has no such
  /// count.
  [[nodiscard]] std::optional<std::uint32_t> out_of_buffer() const noexcept;
  /// Throws the `Failure` for a step that needs CAP_NET_RAW.
  [[noreturn]] void refuse(const std::string& step, int error_number, std::uint64_t pinned_bytes = 0) const;
};

}  // namespace heddle::verbs::packets
