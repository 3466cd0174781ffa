#pragma once

#include <cstdint>
#include <map>

#include "heddle/key.hpp"
#include "memory/registration.hpp"
#include "worker/engine.hpp"

namespace heddle::detail {

class Channel;

/// What a `Region` is: a range, its rights, and its registration with each transport that a key was made for.
class Exposure {
 public:
  Exposure(Engine& engine, MutableBytes memory, Access access);
  Exposure(const Exposure&) = delete;
  Exposure& operator=(const Exposure&) = delete;
  ~Exposure();

  [[nodiscard]] MutableBytes memory() const noexcept { return memory_; }
  [[nodiscard]] Key key_for(Channel& channel);
  void deregister() noexcept { registrations_.clear(); }

  /// Where a put or get that came as a message may go. Null unless the region with that secret grants all of it.
  static std::byte* resolve(Engine& engine, std::uint64_t secret, std::uint64_t offset, std::uint64_t length,
                            Access wanted) noexcept;

 private:
  const Registration& registration_with(Transport& transport);

  EngineRef engine_;
  MutableBytes memory_;
  std::uint32_t access_;
  std::uint64_t secret_;
  std::map<const Transport*, Registration> registrations_;
};

}  // namespace heddle::detail
