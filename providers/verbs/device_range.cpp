#include "device_range.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>

#include "failure.hpp"

namespace heddle::verbs {
namespace {

bool knows_no_dmabuf(int error_number) noexcept {
  return error_number == EOPNOTSUPP || error_number == EPROTONOSUPPORT || error_number == ENOTTY ||
         error_number == ENOSYS;
}

bool is_shortage(int error_number) noexcept { return error_number == ENOMEM || error_number == ENOSPC; }

bool has_peer_memory_module(const Device& device) {
  namespace fs = std::filesystem;
  const fs::path sysfs = fs::path(device.context()->device->ibdev_path).parent_path().parent_path().parent_path();
  return std::ranges::any_of(std::array{"module/nvidia_peermem", "module/nv_peer_mem"}, [&](const char* module) {
    std::error_code absent;
    return fs::exists(sysfs / module, absent);
  });
}

constexpr const char* window_is_full = "The GPU's PCI window may be full: see BAR1 in nvidia-smi -q, and register less";
constexpr const char* path_is_closed =
    "The GPU's driver may not let this card reach it: check their PCI path (nvidia-smi topo -m), the IOMMU (iommu=pt) "
    "and ACS";

std::string dmabuf_advice(int error_number) {
  if (knows_no_dmabuf(error_number))
    return "That takes Linux 5.12 and a card whose driver has it, as mlx5 does in a kernel with on-demand paging";
  if (error_number == EBADF) return "The descriptor is not open";
  if (is_shortage(error_number)) return window_is_full;
  if (error_number != EINVAL) return path_is_closed;
  return fmt::format(
      "The descriptor must be a dmabuf that holds the whole range, at an offset equal to the address modulo the page "
      "size. {}",
      path_is_closed);
}

std::string peer_memory_advice(const Device& device, int error_number) {
  if (!has_peer_memory_module(device))
    return "The module nvidia-peermem is not loaded. It needs NVIDIA's own RDMA drivers (DOCA or MLNX_OFED)";
  return is_shortage(error_number) ? window_is_full : path_is_closed;
}

}  // namespace

DeviceRegion register_device_range(const Device& device, const heddle_device_range& range, std::uint64_t address,
                                   std::uint32_t access, MemoryPolicy policy) {
  std::string refusals;
  int error = 0;
  const auto failure = [&] {
    return Failure(
        is_shortage(error) ? HEDDLE_CAUSE_LIMIT : HEDDLE_CAUSE_OTHER,
        fmt::format("cannot register {} of device memory on {}{}", size_text(range.length), device.name(), refusals));
  };
  if (range.dmabuf >= 0) {
    // The kernel refuses the right to bind windows to a dmabuf.
    Handle<ibv_mr> region =
        device.try_to_register(range.length, access & ~HEDDLE_ACCESS_WINDOWS, policy, [&](unsigned flags) {
          return ibv_reg_dmabuf_mr(device.domain(), range.dmabuf_offset, range.length, address, range.dmabuf,
                                   static_cast<int>(flags));
        });
    if (region) return {std::move(region), false};
    error = errno;
    refusals = fmt::format(" as a dmabuf: {}. {}", errno_text(error), dmabuf_advice(error));
    // mlx5 says EINVAL too on a card that cannot update a key's pages. Other errors would hold for peer memory as well.
    if (!knows_no_dmabuf(error) && (error != EINVAL || !has_peer_memory_module(device))) throw failure();
    refusals += ". Nor";
  }
  // A GPU's addresses are reserved by a mapping that allows no access. Without local write, older kernels would force
  // their way into that, and give the card pages of zeros.
  Handle<ibv_mr> region = device.try_to_register(
      range.length, access | HEDDLE_ACCESS_LOCAL_WRITE, policy,
      [&](unsigned flags) { return ibv_reg_mr_iova2(device.domain(), range.data, range.length, address, flags); });
  if (region) return {std::move(region), (access & HEDDLE_ACCESS_WINDOWS) != 0};
  error = errno;
  refusals += fmt::format(" as peer memory: {}. {}", errno_text(error), peer_memory_advice(device, error));
  throw failure();
}

}  // namespace heddle::verbs
