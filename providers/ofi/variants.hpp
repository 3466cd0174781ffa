// What efa, cxi and psm3 need beyond libfabric's common interface. Our headers may be older than these providers'
// options, so their numbers are given here.
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include "fabric.hpp"

namespace heddle::ofi {
namespace efa {

// From 1 MiB on, efa has the receiver read a message from the sender's buffer, which no peer has the right to.
inline constexpr size_t largest_message = size_t{512} << 10;

// Earlier versions make every registration readable and writable by whoever has its key.
inline bool has_exact_rights() noexcept { return fi_version() >= FI_VERSION(2, 5); }

// Between local peers efa goes through libfabric's shm provider, unless it is told not to.
inline bool can_avoid_shared_memory() noexcept { return fi_version() >= FI_VERSION(1, 21); }
// Before the endpoint is enabled. Returns what fi_setopt does.
int avoid_shared_memory(fid_ep& endpoint) noexcept;

}  // namespace efa

namespace cxi {

// Both come before the domain has an endpoint or a region, and return 0 or one of libfabric's errors.

// Otherwise a closed key can go on working, or reach a later region. Only with FI_MR_PROV_KEY.
int make_keys_exact(fid_domain& domain) noexcept;
// Otherwise cxi ignores the registration of a local buffer, and pins it for each transfer.
int use_local_registrations(fid_domain& domain) noexcept;

}  // namespace cxi

namespace psm3 {

// A digest of what psm3 makes its UUID from. It aborts the process on dialling a peer with another.
uint32_t job_digest() noexcept;

}  // namespace psm3

// Whether the error of a read or write means that the target refused the key, range or right.
bool is_access_error(std::string_view variant, int code, int provider_code) noexcept;

}  // namespace heddle::ofi
