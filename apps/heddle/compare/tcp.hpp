/// Plain TCP between a compare client and its server, which must keep working whatever a provider does.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "process/line_stream.hpp"

namespace heddle::app {

class TcpListener {
 public:
  /// An empty `host` means every interface. Throws `Error`.
  TcpListener(const std::string& host, std::uint16_t port);

  [[nodiscard]] std::uint16_t port() const;
  /// Nothing once it is stopped.
  std::optional<LineStream> accept();
  /// Any thread may call it.
  void stop() const;

 private:
  Descriptor socket_;
};

/// The address of the interface with that name, IPv4 if it has one. Any other name stays as it is.
std::string address_for(const std::string& name);

/// `from` is the local address, or empty. Throws `Error`.
LineStream tcp_connect(const std::string& host, std::uint16_t port, const std::string& from, double seconds);

}  // namespace heddle::app
