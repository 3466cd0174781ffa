// One open device: its fabric and domain, and the memory registered on it.
#pragma once

#include <rdma/fi_domain.h>

#include "catalog.hpp"

namespace heddle::ofi {

struct Registration : heddle_registration {
  Handle<fid_mr> region;
};

inline void* descriptor_of(const heddle_registration* registration) noexcept {
  return registration != nullptr ? reinterpret_cast<void*>(registration->local_key) : nullptr;
}

class Domain {
 public:
  explicit Domain(Offer offer);

  const Offer& offer() const noexcept { return offer_; }
  fi_info& info() const noexcept { return *offer_.info; }
  // "ofi:tcp on lo", for messages.
  const std::string& label() const noexcept { return label_; }
  bool is(std::string_view variant) const noexcept { return offer_.variant == variant; }
  fid_fabric* fabric() const noexcept { return fabric_.get(); }
  fid_domain* get() const noexcept { return domain_.get(); }
  bool has_mode(int mr_mode) const noexcept { return (info().domain_attr->mr_mode & mr_mode) != 0; }
  bool wants_local_registration() const noexcept { return has_mode(FI_MR_LOCAL) || is("cxi"); }

  // Throws if `result` is one of libfabric's errors.
  void check(ssize_t result, std::string_view call) const {
    if (result < 0) fail(static_cast<int>(-result), call);
  }
  [[noreturn]] void fail(int code, std::string_view call) const;
  // libfabric's address of an endpoint.
  std::string name_of(fid& endpoint) const;

  // Where the provider ties registrations to an endpoint, later ones are tied to this.
  void bind_registrations_to(fid_ep* endpoint) noexcept { endpoint_ = endpoint; }
  // `access` holds HEDDLE_ACCESS_* bits.
  std::unique_ptr<Registration> register_memory(void* data, size_t length, uint32_t access) const;
  // Whether a key grants no more than was asked for, and no longer than its registration lives.
  bool has_exact_keys() const;

 private:
  bool caches_registrations() const;
  uint64_t rights_for(uint32_t access) const noexcept;
  uint64_t fresh_key() const;

  Offer offer_;
  std::string label_;
  Handle<fid_fabric> fabric_;
  Handle<fid_domain> domain_;
  fid_ep* endpoint_ = nullptr;
};

}  // namespace heddle::ofi
