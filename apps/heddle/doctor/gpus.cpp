#include "info/gpus.hpp"

#include "doctor/checks.hpp"

namespace heddle::app::checkup {

namespace {

Finding direct_access_finding(const CardAccess& access, const Settings& settings) {
  const char* step = "direct_access";
  const std::string& card = access.card.name;
  using enum CardAccess::Outcome;
  if (access.outcome == direct) return {.step = step, .cause = card + " wrote and read its memory directly"};
  const std::string cause = card + " does not reach its memory: " + access.problem;
  if (access.outcome == crashed)
    return {Verdict::failed, step, cause, "Set memory.direct to off, and check the drivers of the card and the GPU"};
  if (access.outcome == blocked) {
    return {
        Verdict::failed, step, cause,
        "Set memory.direct to off until the path is open: check ACS on the PCI switches between them, and the IOMMU "
        "(iommu=pt)"};
  }
  if (access.outcome == card_unusable) return {Verdict::note, step, cause, "See that card's own findings"};
  if (settings.get("memory.direct") == "off") return {Verdict::note, step, cause, "Set memory.direct to auto"};
  return {Verdict::warning, step, cause,
          "Transfers go through pinned buffers instead. Direct ones need the verbs provider, and a GPU driver that "
          "exports dmabufs or a peer memory module"};
}

}  // namespace

void check_gpus(const GpuInventory& gpus, const Settings& settings, FindingLog& log) {
  if (gpus.is_unexpected) {
    log.begin_section("GPUs");
    log.add({gpus.broken ? Verdict::failed : Verdict::warning, "gpu", gpus.problem,
             "Check the GPU's driver, and memory.domain. Host memory needs neither"});
  }
  for (const GpuItem& item : gpus.items) {
    log.begin_section("GPU " + item.label(), {.name = item.label(), .emulated = item.gpu.emulated});
    if (!item.problem.empty()) {
      log.add({item.broken ? Verdict::failed : Verdict::warning, "gpu",
               item.description() + " gives no memory: " + item.problem,
               item.broken ? "Check the GPU and its driver: see nvidia-smi and dmesg"
                           : "See in nvidia-smi whether it is full, or kept for one process"});
      continue;
    }
    log.add({.step = "gpu", .cause = item.description()});
    for (const CardAccess& access : item.cards) log.add(direct_access_finding(access, settings));
    if (!item.cards.empty()) continue;
    log.add({Verdict::note, "direct_access", "there is no RDMA card to try, so transfers go through pinned buffers",
             "Nothing is needed, unless this host should have one: see lspci"});
  }
}

}  // namespace heddle::app::checkup
