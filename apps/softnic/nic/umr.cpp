// After the control segment come a UMR control segment and a key context, and for a bind one block with the one KLM
// entry that points into the region. libmlx5 writes only those fields of the key context that the mask names.
#include "nic/umr.hpp"

#include <fmt/core.h>
#include <infiniband/mlx5dv.h>

#include <algorithm>
#include <cstring>

#include "nic/wqe.hpp"

namespace softnic {
namespace {

constexpr size_t key_context_offset = sizeof(mlx5_wqe_umr_ctrl_seg);
constexpr size_t entries_offset = key_context_offset + sizeof(mlx5_wqe_mkey_context_seg);
constexpr uint64_t longest_window = uint64_t{1} << 31;

struct UmrForm {
  size_t size;
  uint8_t check;
  uint16_t entries;  ///< In units of 16 bytes.
  uint64_t mask;
  uint8_t free;
};

constexpr uint64_t identity_fields =
    MLX5_WQE_UMR_CTRL_MKEY_MASK_FREE | MLX5_WQE_UMR_CTRL_MKEY_MASK_MKEY | MLX5_WQE_UMR_CTRL_MKEY_MASK_QPN;
constexpr uint64_t binding_fields =
    MLX5_WQE_UMR_CTRL_MKEY_MASK_LEN | MLX5_WQE_UMR_CTRL_MKEY_MASK_START_ADDR |
    MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_LOCAL_WRITE | MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_REMOTE_READ |
    MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_REMOTE_WRITE | MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_ATOMIC;

constexpr UmrForm bind_form{entries_offset + block_size, MLX5_WQE_UMR_CTRL_FLAG_CHECK_FREE, block_size / segment_size,
                            identity_fields | binding_fields, 0};
constexpr UmrForm invalidate_form{entries_offset, MLX5_WQE_UMR_CTRL_FLAG_CHECK_QPN, 0, identity_fields,
                                  MLX5_WQE_MKEY_CONTEXT_FREE};

template <class T>
T segment_at(Bytes body, size_t offset) {
  T value;
  std::memcpy(&value, &body[offset], sizeof value);
  return value;
}

void expect_field(const char* field, uint64_t found, uint64_t wanted) {
  if (found != wanted) throw Malformed(fmt::format("its {} is {:#x}, not {:#x}", field, found, wanted));
}

void expect_zeros(const char* part, Bytes bytes) {
  if (std::ranges::any_of(bytes, [](std::byte byte) { return byte != std::byte{}; })) {
    throw Malformed(fmt::format("its {} has reserved bytes that are not zero", part));
  }
}

void check_umr_control(const mlx5_wqe_umr_ctrl_seg& control, const UmrForm& form) {
  constexpr uint8_t always = MLX5_WQE_UMR_CTRL_FLAG_INLINE | MLX5_WQE_UMR_CTRL_FLAG_TRNSLATION_OFFSET;
  expect_field("UMR flags byte", control.flags, always | form.check);
  expect_field("KLM size", be16toh(control.klm_octowords), form.entries);
  expect_field("translation offset", be16toh(control.translation_offset), 0);
  expect_field("key mask", be64toh(control.mkey_mask), form.mask);
  expect_zeros("UMR control segment", bytes_of(control.rsvd0));
  expect_zeros("UMR control segment", bytes_of(control.rsvd1));
}

uint32_t rights_in(uint8_t flags) {
  uint32_t rights = 0;
  if (flags & MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_READ) rights |= IBV_ACCESS_REMOTE_READ;
  if (flags & MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_WRITE) rights |= IBV_ACCESS_REMOTE_WRITE;
  if (flags & MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_ATOMIC) rights |= IBV_ACCESS_REMOTE_ATOMIC;
  return rights;
}

}  // namespace

Umr parse_umr(const Qp& qp, uint32_t key, Bytes body) {
  if (qp.attributes().max_mws == 0) {
    throw Malformed(fmt::format("it is a UMR, and {} has no memory windows", qp.attributes().name));
  }
  const bool binds = body.size() == bind_form.size;
  if (!binds && body.size() != invalidate_form.size) {
    throw Malformed(fmt::format("it is a UMR of {} segments, not 8 or 12", body.size() / segment_size + 1));
  }
  const UmrForm& form = binds ? bind_form : invalidate_form;
  check_umr_control(segment_at<mlx5_wqe_umr_ctrl_seg>(body, 0), form);

  const auto context = segment_at<mlx5_wqe_mkey_context_seg>(body, key_context_offset);
  const uint32_t owner = be32toh(context.qpn_mkey);
  expect_field("key context's free byte", context.free, form.free);
  expect_field("key context's QP number", owner >> 8, binds ? qp.number() : mask24);
  Umr umr{.key = key, .variant = static_cast<uint8_t>(owner), .binds = binds};
  if (!binds) return umr;

  const auto entry = segment_at<mlx5_wqe_umr_klm_seg>(body, entries_offset);
  expect_zeros("KLM block", body.subspan(entries_offset + sizeof entry));
  umr.region_key = be32toh(entry.mkey);
  umr.binding = {.qp_number = qp.number(),
                 .access = rights_in(context.access_flags),
                 .iova = be64toh(context.start_addr),
                 .region_iova = be64toh(entry.address),
                 .length = be64toh(context.len)};
  const Binding& binding = umr.binding;
  if (binding.length == 0 || binding.length > longest_window) {
    throw Malformed(fmt::format("it binds {} bytes, and a KLM entry holds from 1 to 2 GiB", binding.length));
  }
  expect_field("KLM entry's length", be32toh(entry.byte_count), binding.length);
  if (binding.iova != 0) expect_field("start address", binding.iova, binding.region_iova);  // 0: zero-based
  return umr;
}

}  // namespace softnic
