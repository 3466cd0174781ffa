#pragma once

#include <functional>
#include <list>
#include <string>

#include "support/wire.hpp"

namespace heddle::test {

/// Stands between diallers and a listener of the test's own, on loopback. It records what passes, and may change it.
class Relay {
 public:
  explicit Relay(std::uint16_t listeners_port) : target_(listeners_port) {}

  [[nodiscard]] std::string address() const { return port_.address(); }
  [[nodiscard]] std::size_t dials() const { return paths_.size(); }
  void pass_on();

  /// If set, it is given each TLS record of a dialler's, and the count of those before.
  std::function<void(std::string& record, int number)> edit;
  std::string from_diallers;
  std::string from_listener;

 private:
  struct Path {
    Wire dialler;
    Wire listener;
    std::string unfinished;
    int records = 0;
  };

  std::string edited(Path& path, const std::string& bytes) const;

  Port port_;
  std::uint16_t target_;
  std::list<Path> paths_;
};

/// Removes the first TLS record from `bytes`. Empty if that is not whole.
std::string take_record(std::string& bytes);
std::string without_extension(std::string client_hello, std::size_t type);

}  // namespace heddle::test
