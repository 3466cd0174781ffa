#pragma once

#include "doctor/finding_log.hpp"
#include "info/gpus.hpp"
#include "info/inventory.hpp"
#include "info/rails.hpp"

namespace heddle::app::checkup {

/// Limits, and what the kernel offers.
void check_host(Probe& probe, const Settings& settings, const Inventory& inventory, FindingLog& log);

/// Each card's IOMMU mode and NUMA node, and any that libibverbs does not see.
void check_cards(const Inventory& inventory, FindingLog& log);
void check_unseen_cards(const Inventory& inventory, FindingLog& log);

/// Each step on each device, within this host.
void check_devices(Probe& probe, const Settings& settings, const Inventory& inventory, FindingLog& log);

void check_rails(const std::vector<Rail>& rails, FindingLog& log);

/// Says nothing on an ordinary host without a GPU.
void check_gpus(const GpuInventory& gpus, const Settings& settings, FindingLog& log);

/// What is assumed of each card, and verified transfers on both data paths: on each rail, and on all together.
void check_fully(const Setup& setup, const Inventory& inventory, std::vector<Rail> rails, FindingLog& log);

/// From here to the server that `setup` names. Unless `only` is empty, on its providers alone.
void check_path(const Setup& setup, const Inventory& only, FindingLog& log);

}  // namespace heddle::app::checkup
