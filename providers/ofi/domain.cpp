#include "domain.hpp"

#include <rdma/fi_cm.h>
#include <sys/resource.h>

#include <array>

#include "variants.hpp"

namespace heddle::ofi {
namespace {

std::string limit_text(int resource) {
  rlimit limit{};
  ::getrlimit(resource, &limit);
  return limit.rlim_cur == RLIM_INFINITY ? "unlimited" : std::to_string(limit.rlim_cur);
}

}  // namespace

Domain::Domain(Offer offer)
    : offer_{std::move(offer)}, label_{fmt::format("ofi:{} on {}", offer_.variant, offer_.device)} {
  check(fi_fabric(info().fabric_attr, Out{fabric_}, nullptr), "fi_fabric");
  check(fi_domain(fabric(), &info(), Out{domain_}, nullptr), "fi_domain");
  if (!is("cxi")) return;
  if (has_mode(FI_MR_PROV_KEY)) check(cxi::make_keys_exact(*domain_), "turning off cached and optimised keys");
  check(cxi::use_local_registrations(*domain_), "enable_hybrid_mr_desc");
}

void Domain::fail(int code, std::string_view call) const {
  const std::string what = fmt::format("{} failed for {}: {}", call, label_, fi_strerror(code));
  if (code == FI_EMFILE || code == ENFILE) {
    throw Failure{HEDDLE_CAUSE_LIMIT, "{}. The limit is {} descriptors; raise it with ulimit -n", what,
                  limit_text(RLIMIT_NOFILE)};
  }
  if (code == FI_ENOMEM && (offer_.flags & HEDDLE_DEVICE_RDMA) != 0) {
    throw Failure{HEDDLE_CAUSE_LIMIT,
                  "{}. The locked-memory limit in bytes is {}; raise it with ulimit -l, or LimitMEMLOCK= for a service",
                  what, limit_text(RLIMIT_MEMLOCK)};
  }
  throw Failure{cause_of(code), "{}", what};
}

std::string Domain::name_of(fid& endpoint) const {
  std::string name(HEDDLE_MAX_ADDRESS, '\0');
  size_t length = name.size();
  check(fi_getname(&endpoint, name.data(), &length), "fi_getname");
  name.resize(length);
  return name;
}

uint64_t Domain::rights_for(uint32_t access) const noexcept {
  // ofi_rxm turns FI_SEND and FI_RECV into remote rights, so they are asked for only where they are needed.
  const bool local = wants_local_registration();
  const bool is_written = (access & HEDDLE_ACCESS_LOCAL_WRITE) != 0;
  uint64_t rights = FI_WRITE | (local ? FI_SEND : 0);
  // efa sends from any region, and turns FI_SEND into remote read, as it does FI_WRITE on some cards, or no right at
  // all.
  if (is("efa")) rights = access == 0 ? FI_WRITE : 0;
  if (is_written) rights |= FI_READ | (local ? FI_RECV : 0);
  if ((access & HEDDLE_ACCESS_REMOTE_READ) != 0) rights |= FI_REMOTE_READ;
  if ((access & HEDDLE_ACCESS_REMOTE_WRITE) != 0) rights |= FI_REMOTE_WRITE;
  return rights;
}

uint64_t Domain::fresh_key() const {
  if (has_mode(FI_MR_PROV_KEY)) return 0;
  const size_t bytes = info().domain_attr->mr_key_size;
  return bytes == 0 || bytes >= sizeof(uint64_t) ? random_bits() : random_bits() >> (64 - 8 * bytes);
}

std::unique_ptr<Registration> Domain::register_memory(void* data, size_t length, uint32_t access) const {
  auto registration = std::make_unique<Registration>();
  Handle<fid_mr>& region = registration->region;
  int result = -FI_ENOKEY;
  // A short key may collide with one in use.
  for (int attempt = 0; attempt < 16 && result == -FI_ENOKEY; ++attempt) {
    fid_mr* raw = nullptr;
    result = fi_mr_reg(get(), data, length, rights_for(access), 0, fresh_key(), 0, &raw, nullptr);
    if (result == 0) region.reset(raw);
  }
  if (result != 0) check(result, fmt::format("fi_mr_reg of {} bytes", length));
  if (has_mode(FI_MR_ENDPOINT)) {
    check(fi_mr_bind(region.get(), &endpoint_->fid, 0), "fi_mr_bind");
    check(fi_mr_enable(region.get()), "fi_mr_enable");
  }
  registration->remote_address = has_mode(FI_MR_VIRT_ADDR) ? reinterpret_cast<uintptr_t>(data) : 0;
  registration->remote_key = fi_mr_key(region.get());  // valid only once the region is enabled
  registration->local_key = reinterpret_cast<uintptr_t>(fi_mr_desc(region.get()));
  return registration;
}

bool Domain::has_exact_keys() const {
  return is("efa") ? efa::has_exact_rights() : !is("verbs") || !caches_registrations();
}

// A cache inside libfabric keeps a key alive after its region is closed.
bool Domain::caches_registrations() const {
  // With a remote right, since Soft-RoCE gives every region without one the key 0.
  std::array<std::byte, 64> probe{};
  const auto first = register_memory(probe.data(), probe.size(), HEDDLE_ACCESS_REMOTE_READ);
  const auto second = register_memory(probe.data(), probe.size(), HEDDLE_ACCESS_REMOTE_READ);
  return first->remote_key == second->remote_key;
}

}  // namespace heddle::ofi
