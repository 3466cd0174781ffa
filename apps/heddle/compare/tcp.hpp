/// Plain TCP between a compare client and its server, which must keep working whatever a provider does.
#pragma once

#include <cstdint>
#include <string>

#include "process/line_stream.hpp"

namespace heddle::app {

class TcpListener {
 public:
  /// An empty `host` means every interface. Throws `Error`.
  TcpListener(const std::string& host, std::uint16_t port);

  [[nodiscard]] std::uint16_t port() const;
  LineStream accept();

 private:
  Descriptor socket_;
};

/// `from` is the local address, or empty. Throws `Error`.
LineStream tcp_connect(const std::string& host, std::uint16_t port, const std::string& from, double seconds);

}  // namespace heddle::app
