#include "variants.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>

namespace heddle::ofi {
namespace {

// rdma/fi_endpoint.h
constexpr int shared_memory_permitted = 11;  // FI_OPT_SHARED_MEMORY_PERMITTED

// fi_cxi_ext.h
constexpr int first_cxi_option = -(0xccc << 16);
constexpr int cxi_set_optimized_mrs = first_cxi_option + 5;
constexpr int cxi_set_prov_key_cache = first_cxi_option + 7;
// How fi_cxi_dom_ops begins.
struct CxiDomainCalls {
  void (*earlier[2])();
  int (*enable_hybrid_mr_desc)(fid* domain, bool enable);
};

// Each provider passes on its card's status.
constexpr int verbs_remote_access_error = 10;  // IBV_WC_REM_ACCESS_ERR
constexpr int efa_remote_bad_address = 7;      // EFA_IO_COMP_STATUS_REMOTE_ERROR_BAD_ADDRESS
// C_RC_PERM_VIOLATION, C_RC_OP_VIOLATION, C_RC_NO_MATCH and C_RC_ENTRY_NOT_FOUND
constexpr std::array cxi_refusals{5, 6, 8, 18};

}  // namespace

int efa::avoid_shared_memory(fid_ep& endpoint) noexcept {
  const bool permitted = false;
  return fi_setopt(&endpoint.fid, FI_OPT_ENDPOINT, shared_memory_permitted, &permitted, sizeof permitted);
}

int cxi::make_keys_exact(fid_domain& domain) noexcept {
  bool enabled = false;
  const int result = fi_control(&domain.fid, cxi_set_prov_key_cache, &enabled);
  return result != 0 ? result : fi_control(&domain.fid, cxi_set_optimized_mrs, &enabled);
}

int cxi::use_local_registrations(fid_domain& domain) noexcept {
  void* calls = nullptr;
  const int result = fi_open_ops(&domain.fid, "dom_ops_v3", 0, &calls, nullptr);
  return result != 0 ? result : static_cast<CxiDomainCalls*>(calls)->enable_hybrid_mr_desc(&domain.fid, true);
}

uint32_t psm3::job_digest() noexcept {
  const char* source = std::getenv("FI_PSM3_UUID");
  if (source == nullptr) source = std::getenv("OMPI_MCA_orte_precondition_transports");
  if (source == nullptr) return ::getuid();
  uint32_t digest = 2166136261;  // FNV-1a
  for (const unsigned char digit : std::string_view{source}) digest = (digest ^ std::tolower(digit)) * 16777619;
  return digest;
}

bool is_access_error(std::string_view variant, int code, int provider_code) noexcept {
  if (code == FI_EACCES || code == FI_EKEYREJECTED || code == FI_ENOKEY) return true;
  if (variant == "verbs") return code == FI_EIO && provider_code == verbs_remote_access_error;
  if (variant == "efa") return provider_code == efa_remote_bad_address;
  return variant == "cxi" && code == FI_EIO && std::ranges::count(cxi_refusals, provider_code) != 0;
}

}  // namespace heddle::ofi
