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

/// A process that is lost counts as the step "probe".
std::optional<Finding> failure_of(Probe& probe, const Gpu& gpu, const Device& card) {
  std::optional<Finding> failed;
  const Status asked = status_of([&] { failed = probe.try_gpu(gpu, card); });
  if (asked.ok()) return failed;
  return Finding{.step = asked.code() == Code::aborted ? "probe" : "connect", .cause = asked.message()};
}

CardAccess try_card(Probe& probe, const Gpu& gpu, const Device& card) {
  using enum CardAccess::Outcome;
  const std::optional<Finding> failed =
      card.problem.empty() ? failure_of(probe, gpu, card) : Finding{.step = "connect", .cause = card.problem};
  if (!failed) return {card};
  if (failed->step == "connect") return {card, card_unusable, "the card is not usable: " + failed->cause};
  if (failed->step == "transfer") return {card, blocked, "it takes the memory, but a transfer fails: " + failed->cause};
  return {card, failed->step == "probe" ? crashed : refused, failed->cause};
}

GpuItem try_gpu(Probe& probe, const Gpu& gpu, const std::vector<Device>& cards) {
  if (const auto failed = failure_of(probe, gpu, {.provider = "auto"}))
    return {gpu, failed->cause, failed->step == "probe"};
  GpuItem item{gpu};
  for (const Device& card : cards) item.cards.push_back(try_card(probe, gpu, card));
  return item;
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
    result.items.push_back(try_gpu(probe, gpu, cards));
    // Its context takes memory from whatever else runs on that GPU.
    probe.restart();
  }
  return result;
}

}  // namespace heddle::app::checkup
