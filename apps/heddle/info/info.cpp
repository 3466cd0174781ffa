#include "info/info.hpp"

#include <algorithm>
#include <memory>

#include "cli/failure.hpp"
#include "common/text.hpp"
#include "info/document.hpp"
#include "info/options.hpp"

namespace heddle::app::checkup {

namespace {

std::vector<std::string> crashes_in(const Inventory& inventory, const GpuInventory& gpus) {
  std::vector<std::string> failures;
  for (const Item& item : inventory) {
    if (item.broken) failures.push_back(item.label() + " failed: " + item.device.problem);
  }
  if (gpus.broken) failures.push_back("listing the GPUs failed: " + gpus.problem);
  for (const GpuItem& item : gpus.items) {
    if (item.broken) failures.push_back("GPU " + item.label() + " failed: " + item.problem);
    for (const CardAccess& access : item.cards) {
      if (access.outcome == CardAccess::Outcome::crashed)
        failures.push_back(access.card.name + " failed on GPU " + item.label() + ": " + access.problem);
    }
  }
  return failures;
}

int show_info(const CheckOptions& options) {
  const Setup setup = options.setup();
  Probe probe(setup);
  const Inventory inventory = take_inventory(probe, setup.settings, options.device);
  const std::vector<Rail> rails = list_rails(setup.settings, inventory);
  const GpuInventory gpus = take_gpu_inventory(probe, setup.settings, inventory);
  const Json info = info_document(setup.settings, inventory, rails, gpus, predict_choices(probe, inventory));
  emit(options.json ? document(info) : info_text(info, rails, gpus));
  const std::vector<std::string> failures = crashes_in(inventory, gpus);
  std::ranges::for_each(failures, note);
  return failures.empty() ? exit_success : exit_failed_run;
}

}  // namespace

Command info_command() {
  const auto options = std::make_shared<CheckOptions>();
  return {.name = "info",
          .summary = "List providers, devices, ports, GIDs, rails and GPUs, and what auto would choose",
          .examples =
              "  heddle info                      all that this host has\n"
              "  heddle info -P verbs -d mlx5_0   one card, with its ports and GIDs\n"
              "  heddle info --json               for a script",
          .options = options->describe(),
          .run = [options] { return guarded(options->json, [&] { return show_info(*options); }); }};
}

}  // namespace heddle::app::checkup
