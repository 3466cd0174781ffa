#include "gpu.hpp"

#include <cctype>
#include <deque>
#include <memory>
#include <string_view>

#include "failure.hpp"

namespace heddle::cuda {
namespace {

void check_listing(Result result, const char* call) {
  if (result != Result::success) fail(HEDDLE_CAUSE_OTHER, "{} failed: {}", call, describe(driver(), result));
}

std::unique_ptr<std::deque<Gpu>> list_gpus() {
  int count = 0;
  check_listing(driver().count_devices(&count), "cuDeviceGetCount");
  auto gpus = std::make_unique<std::deque<Gpu>>();
  for (int index = 0; index < count; ++index) gpus->emplace_back(index);
  return gpus;
}

}  // namespace

const Gpu& Gpu::find(int wanted) {
  const Driver& calls = driver();
  // Never destroyed: the program's own static objects may hold device memory.
  static const std::deque<Gpu>* const gpus = list_gpus().release();
  if (wanted == -1) {
    Context context = nullptr;
    int device = 0;
    if (calls.get_current_context(&context) == Result::success && context &&
        calls.get_current_device(&device) == Result::success) {
      for (const Gpu& gpu : *gpus) {
        if (gpu.device_ == device) return gpu;
      }
    }
    wanted = 0;
  }
  if (wanted < 0 || static_cast<std::size_t>(wanted) >= gpus->size()) {
    fail(HEDDLE_CAUSE_NO_DEVICE, "there is no GPU {}: CUDA shows {}, numbered from 0. Check CUDA_VISIBLE_DEVICES",
         wanted, gpus->size());
  }
  return (*gpus)[wanted];
}

Gpu::Gpu(int ordinal) : heddle_gpu{.size = sizeof(heddle_gpu), .index = static_cast<std::uint32_t>(ordinal)} {
  const Driver& calls = driver();
  check_listing(calls.get_device(&device_, ordinal), "cuDeviceGet");
  check_listing(calls.get_device_name(name_.data(), static_cast<int>(name_.size() - 1), device_), "cuDeviceGetName");
  if (calls.get_pci_address(pci_address_.data(), static_cast<int>(pci_address_.size() - 1), device_) != Result::success)
    pci_address_ = {};
  // The driver writes capitals, and sysfs does not.
  for (char& digit : pci_address_) digit = static_cast<char>(std::tolower(static_cast<unsigned char>(digit)));
  name = name_.data();
  pci_address = pci_address_.data();
  if (std::string_view(name).starts_with("Heddle software GPU")) flags = HEDDLE_DEVICE_EMULATED;
  needs_flush_ = attribute(DeviceAttribute::write_ordering) < visible_to_owner;
}

Context Gpu::primary_context() const {
  Context context = context_.load(std::memory_order_acquire);
  if (!context) return retain_context();
  if (was_reset(context)) {
    fail(HEDDLE_CAUSE_NO_DEVICE,
         "the program has reset GPU {} ({}), as cudaDeviceReset does, so Heddle cannot use it again in this process. "
         "Reset it only when Heddle has done with it",
         index, name);
  }
  return context;
}

Context Gpu::retain_context() const {
  const std::lock_guard lock(mutex_);
  Context context = context_.load(std::memory_order_relaxed);
  if (context) return context;
  if (attribute(DeviceAttribute::unified_addressing) == 0)
    fail(HEDDLE_CAUSE_NO_DEVICE, "GPU {} ({}) lacks unified addressing, which device memory needs", index, name);
  check(driver().retain_primary_context(&context, device_), "cuDevicePrimaryCtxRetain");
  context_id_ = id_of(context);
  context_.store(context, std::memory_order_release);
  return context;
}

// The state comes first, since only an active context's handle is sure to be safe to use. The id then shows whether the
// program has started the context again.
bool Gpu::was_reset(Context context) const {
  unsigned context_flags = 0;
  int is_active = 0;
  check(driver().get_primary_context_state(device_, &context_flags, &is_active), "cuDevicePrimaryCtxGetState");
  return is_active == 0 || id_of(context) != context_id_;
}

unsigned long long Gpu::id_of(Context context) const {
  unsigned long long id = 0;
  if (const auto get_id = driver().get_context_id) check(get_id(context, &id), "cuCtxGetId");
  return id;
}

Stream Gpu::stream() const {
  const std::lock_guard lock(mutex_);
  if (!stream_) {
    Stream created = nullptr;
    check(driver().create_stream(&created, stream_non_blocking), "cuStreamCreate");
    stream_ = created;
  }
  return stream_;
}

int Gpu::attribute(DeviceAttribute which) const {
  int value = 0;
  return driver().get_device_attribute(&value, which, device_) == Result::success ? value : 0;
}

void Gpu::fail_call(Result result, const std::string& call) const {
  fail(result == Result::out_of_memory ? HEDDLE_CAUSE_LIMIT : HEDDLE_CAUSE_OTHER, "{} failed on GPU {} ({}): {}", call,
       index, name, describe(driver(), result));
}

}  // namespace heddle::cuda
