#include "info/info.hpp"

#include <algorithm>
#include <memory>

#include "cli/failure.hpp"
#include "common/text.hpp"
#include "info/document.hpp"
#include "info/options.hpp"

namespace heddle::app::checkup {

namespace {

int show_info(const CheckOptions& options) {
  const Setup setup = options.setup();
  Probe probe(setup);
  const Inventory inventory = take_inventory(probe, setup.settings, options.device);
  const std::vector<Rail> rails = list_rails(setup.settings, inventory);
  const Json info = info_document(setup.settings, inventory, rails, predict_choices(probe, inventory));
  emit(options.json ? document(info) : info_text(info, rails));
  for (const Item& item : inventory) {
    if (item.broken) note(item.label() + " failed: " + item.device.problem);
  }
  return std::ranges::any_of(inventory, &Item::broken) ? exit_failed_run : exit_success;
}

}  // namespace

Command info_command() {
  const auto options = std::make_shared<CheckOptions>();
  return {.name = "info",
          .summary = "List providers, devices, ports, GIDs and rails, and what auto would choose",
          .examples =
              "  heddle info                      all that this host has\n"
              "  heddle info -P verbs -d mlx5_0   one card, with its ports and GIDs\n"
              "  heddle info --json               for a script",
          .options = options->describe(),
          .run = [options] { return guarded(options->json, [&] { return show_info(*options); }); }};
}

}  // namespace heddle::app::checkup
