#pragma once

#include <string>
#include <vector>

#include "heddle/gpu.hpp"
#include "info/inventory.hpp"

namespace heddle::app::checkup {

/// Whether one card reaches one GPU's memory directly.
struct CardAccess {
  enum class Outcome {
    direct,
    card_unusable,
    refused,  ///< So transfers are staged.
    blocked,  ///< It takes the memory, and transfers then fail.
    crashed,  ///< Or hung.
  };

  Device card;
  Outcome outcome = Outcome::direct;
  std::string problem;  ///< Empty if it is direct.
};

struct GpuItem {
  Gpu gpu;
  std::string problem;  ///< Why it gives no memory. Then no card is tried.
  bool broken = false;  ///< Asking for some crashed or hung.
  std::vector<CardAccess> cards;

  /// Such as "cuda:0".
  [[nodiscard]] std::string label() const { return gpu.domain + ":" + std::to_string(gpu.index); }
  /// Such as "NVIDIA H100 at 0000:17:00.0".
  [[nodiscard]] std::string description() const {
    return gpu.name + (gpu.pci_address.empty() ? "" : " at " + gpu.pci_address);
  }
};

struct GpuInventory {
  std::vector<GpuItem> items;
  std::string problem;  ///< Why there are none.
  /// That is more than a host without a GPU: the plugin has failed, or memory.domain has been set.
  bool is_unexpected = false;
  bool broken = false;  ///< The domain's plugin or its driver crashed or hung.
};

/// Tries each GPU with each RDMA card. A card that several providers offer is tried with the best of them. Throws
/// `Error` for a bad setting.
GpuInventory take_gpu_inventory(Probe& probe, const Settings& settings, const Inventory& inventory);

}  // namespace heddle::app::checkup
