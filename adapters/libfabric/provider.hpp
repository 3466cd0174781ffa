// What every part of the provider shares: its limits, its parameters, and how a call reports failure.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

#include "heddle/heddle.hpp"

namespace heddle::fabric {

inline constexpr const char* provider_name = "heddle";
inline constexpr std::size_t inject_size = 512;
inline constexpr std::size_t iov_limit = 8;
/// Of sends that have not ended, and likewise of receives. Memory is taken only as they come.
inline constexpr std::size_t queue_size = 1 << 17;

// The top two bits of Heddle's tag are the provider's, and the rest are the caller's.
inline constexpr Tag untagged_bit = Tag{1} << 63;
inline constexpr Tag has_data_bit = Tag{1} << 62;
inline constexpr Tag callers_bits = has_data_bit - 1;

/// An endpoint's address. Whoever has it may connect.
struct Name {
  [[nodiscard]] std::string_view bytes() const noexcept { return {reinterpret_cast<const char*>(this), sizeof *this}; }
  [[nodiscard]] std::string_view listener() const noexcept {
    const std::string_view whole(address.data(), address.size());
    return whole.substr(0, whole.find('\0'));
  }

  std::array<char, 48> address{};  ///< "HOST:PORT"
  std::array<char, 16> secret{};
};
static_assert(sizeof(Name) == 64);

/// FI_HEDDLE_IFACE, or empty.
std::string interface_parameter();
/// FI_HEDDLE_REPORT
bool report_parameter() noexcept;
/// To standard error, since programs print only the name of an error number.
void complain(std::string_view what) noexcept;

/// Says why hints are refused, with FI_LOG_LEVEL=info.
void log_lack(const char* lack) noexcept;

/// A positive FI_E* number.
int errno_of(Code code) noexcept;

/// The negative FI_E* number for the exception that is being handled, whose text it prints.
int error_of_exception() noexcept;

/// Runs a call of libfabric's interface, from which nothing may be thrown.
template <class Step>
auto guarded(Step step) noexcept -> decltype(step()) try {
  return step();
} catch (...) {
  return error_of_exception();
}

/// Stands for any call that always gives this error, since libfabric's inline wrappers test none for null.
template <int Number>
struct Failing {
  template <class Result, class... Arguments>
  using Function = Result (*)(Arguments...);

  template <class Result, class... Arguments>
  constexpr operator Function<Result, Arguments...>() const noexcept {
    return [](Arguments...) -> Result { return -Number; };
  }
};
inline constexpr Failing<FI_ENOSYS> unsupported;

/// The calls of an object that can only be closed. `T` derives from the `Fid` that its handle points to.
template <class T, class Fid>
fi_ops* closing_calls() noexcept {
  static fi_ops calls{.size = sizeof calls,
                      .close =
                          [](fid* handle) {
                            T* const object = static_cast<T*>(reinterpret_cast<Fid*>(handle));
                            if (object->is_in_use()) return -FI_EBUSY;
                            delete object;
                            return 0;
                          },
                      .bind = unsupported,
                      .control = unsupported,
                      .ops_open = unsupported};
  return &calls;
}

int get_info(std::uint32_t version, const char* node, const char* service, std::uint64_t flags, const fi_info* hints,
             fi_info** result) noexcept;
int open_fabric(fi_fabric_attr* attributes, fid_fabric** fabric, void* context) noexcept;

}  // namespace heddle::fabric
