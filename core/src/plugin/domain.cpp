#include "plugin/domain.hpp"

#include "plugin/extension.hpp"
#include "plugin/loader.hpp"

namespace heddle::detail {
namespace {

constexpr int most_gpus = 1024;

}  // namespace

Domain::Domain(const Settings& settings)
    : name_(settings.get("memory.domain")), folders_(plugin_folders(settings.get("plugin.path"))) {}

const heddle_domain& Domain::calls() {
  const std::lock_guard lock(mutex_);
  if (!calls_) calls_ = load_domain(name_, folders_);
  return *calls_;
}

const heddle_gpu& Domain::find_gpu(std::int64_t index) {
  if (index < -1 || index >= most_gpus)
    raise(Code::invalid_argument, "there is no GPU {}: give its index from 0, or -1 for the current one", index);
  const heddle_gpu* gpu = nullptr;
  const heddle_domain& domain = calls();
  require_of_domain(name_, [&](heddle_error* error) { return domain.find_gpu(static_cast<int>(index), &gpu, error); });
  return *gpu;
}

std::vector<Gpu> Domain::gpus() {
  std::vector<Gpu> all;
  const heddle_gpu* found = &find_gpu(0);
  heddle_error end_of_list{};
  do {
    const heddle_gpu gpu = widened(found);
    all.push_back({static_cast<int>(gpu.index), name_, or_empty(gpu.name), or_empty(gpu.pci_address),
                   (gpu.flags & HEDDLE_DEVICE_EMULATED) != 0});
  } while (all.size() < most_gpus && calls().find_gpu(static_cast<int>(all.size()), &found, &end_of_list) == HEDDLE_OK);
  return all;
}

}  // namespace heddle::detail
