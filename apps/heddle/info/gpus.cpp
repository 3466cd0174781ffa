#include "info/gpus.hpp"

#include <algorithm>

#include "common/text.hpp"

namespace heddle::app::checkup {

namespace {

std::vector<Device> distinct_cards(const Inventory& inventory) {
  std::vector<Device> cards;
  for (const Item& item : inventory) {
    const Device& device = item.device;
    if (device.rdma && !device.name.empty() && std::ranges::count(cards, device.name, &Device::name) == 0)
      cards.push_back(device);
  }
  return cards;
}

CardAccess try_card(Probe& probe, const Gpu& gpu, const Device& card) {
  if (!card.problem.empty()) return {card, "the card is not usable: " + card.problem};
  const Status outcome = status_of([&] { probe.try_direct_access(gpu, card); });
  return {card, outcome.ok() ? "" : outcome.message(), outcome.code() == Code::aborted};
}

bool is_domain_named(const Settings& settings) {
  const auto& entries = settings.entries();
  return std::ranges::find(entries, "memory.domain", &Settings::Entry::key)->origin != "default";
}

}  // namespace

GpuInventory take_gpu_inventory(Probe& probe, const Settings& settings, const Inventory& inventory) {
  std::vector<Gpu> gpus;
  if (const Status listed = status_of([&] { gpus = probe.list_gpus(); }); !listed.ok()) {
    if (listed.code() == Code::invalid_setting) throw Error(listed);
    return {.problem = listed.message(),
            .is_unexpected = listed.code() != Code::provider_unavailable || is_domain_named(settings),
            .broken = listed.code() == Code::aborted};
  }
  const std::vector<Device> cards = distinct_cards(inventory);
  GpuInventory result;
  for (const Gpu& gpu : gpus) {
    GpuItem& item = result.items.emplace_back(GpuItem{gpu});
    for (const Device& card : cards) item.cards.push_back(try_card(probe, gpu, card));
  }
  return result;
}

}  // namespace heddle::app::checkup
