#pragma once

#include <array>
#include <string>

namespace heddle::test {

/// Two new network namespaces, with a veth pair between them and no other way out. It needs the rights that
/// in-namespace.sh gives, and leaves this process in the second. They end with the last process that has them.
class Link {
 public:
  static constexpr std::array addresses = {"192.0.2.1", "192.0.2.2"};

  Link();
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link();

  /// Moves this process to end 0 or 1.
  void enter(int end) const;
  /// Each end drops every packet as it arrives, so its sender gets no error.
  void cut() const;
  void mend() const;

 private:
  void run_at(int end, const std::string& command) const;

  std::array<int, 2> namespaces_{};
};

}  // namespace heddle::test
