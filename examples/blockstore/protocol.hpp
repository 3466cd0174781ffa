// The methods of a block server.
#pragma once

#include <cstdint>
#include <heddle/rpc.hpp>

namespace blockstore {

inline constexpr std::string_view greeting = "blockstore 2";
/// Data up to this length follows its `Request`, or is the reply, which saves exposing it. Longer data is lent.
inline constexpr std::size_t max_inline = 16 << 10;

struct Info {
  std::uint64_t store;  ///< Differs for another file, and once its host has rebooted.
  std::uint64_t capacity;
};

struct Request {
  std::uint64_t store;  ///< It fails on any other.
  std::uint64_t epoch;  ///< A write is made only in this one. See fence.hpp.
  std::uint64_t offset;
  std::uint64_t length;
};

namespace method {
inline constexpr heddle::rpc::Method info("info");        ///< Replies with an `Info`.
inline constexpr heddle::rpc::Method metrics("metrics");  ///< Replies with a Prometheus page.
// These take a `Request`.
inline constexpr heddle::rpc::Method read("read");
inline constexpr heddle::rpc::Method write("write");  ///< Replies with the server's epoch.
inline constexpr heddle::rpc::Method fence("fence");  ///< Replies with a new epoch, once no older write can land.
inline constexpr heddle::rpc::Method sync("sync");
}  // namespace method

}  // namespace blockstore
