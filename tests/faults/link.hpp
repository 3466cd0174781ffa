#pragma once

#include <array>
#include <functional>
#include <span>
#include <string>

namespace heddle::test {

/// Two new network namespaces, with a veth pair between them and no other way out. It needs the rights that
/// in-namespace.sh gives, and leaves this process in the second. They end with the last process that has them.
class Link {
 public:
  static constexpr std::array addresses = {"192.0.2.1", "192.0.2.2"};
  static constexpr std::array addresses_in_v6 = {"2001:db8::1", "2001:db8::2"};

  /// With `is_v6`, neither end has any IPv4 address.
  explicit Link(bool is_v6 = false);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link();

  /// Moves this process to end 0 or 1.
  void enter(int end) const;
  /// Each end drops every packet as it arrives, so its sender gets no error.
  void cut() const { cut_except(""); }
  /// Likewise, but for a TCP port's traffic.
  void cut_except(const std::string& port) const;
  void mend() const;
  /// Throws unless the shell command succeeds.
  void run_at(int end, const std::string& command) const;

 private:
  std::array<int, 2> namespaces_{};
};

/// Runs each in a process of its own, all at once.
void run_side_by_side(std::span<const std::function<void()>> jobs);

}  // namespace heddle::test
