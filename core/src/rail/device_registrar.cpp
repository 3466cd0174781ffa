#include "rail/device_registrar.hpp"

#include "context/environment.hpp"
#include "plugin/extension.hpp"
#include "rail/rail.hpp"

namespace heddle::detail {

DeviceRegistrar::DeviceRegistrar(const Environment& environment, const Rail& rail)
    : rail_(rail),
      register_range_(extension_of<heddle_device_memory>(rail.calls(), HEDDLE_DEVICE_MEMORY).register_range) {
  const bool has_card = rail.can(HEDDLE_CAP_REGISTER_LOCAL) && !rail.can(HEDDLE_CAP_CHEAP_REGISTRATION);
  if (!register_range_ || !has_card) {
    refusal_ = failure(Code::provider_unavailable, "the provider {} cannot give it to a card", rail.name());
    register_range_ = nullptr;
  } else if (environment.settings().get("memory.direct") == "off" || !environment.tuning().one_sided) {
    refusal_ = {Code::invalid_setting, "memory.direct is off, or protocol.one_sided is false"};
    register_range_ = nullptr;
  }
}

/// Without a dmabuf, the kernel may still know the address as peer memory. That is of use only if it can be flushed.
Registration DeviceRegistrar::register_range(const DeviceMemory& memory, Range range, std::uint32_t access) const {
  if (!register_range_) throw Error(refusal_);
  if (const Status fault = memory.check_pages(range); !fault.ok()) throw Error(fault);
  DeviceMemory::Export exported;
  Status no_dmabuf;
  try {
    exported = memory.export_part(range);
  } catch (const Error&) {
    no_dmabuf = current_failure();
    if (!memory.gpu) throw Error(Code::provider_error, no_dmabuf.message());
    require_of_domain(no_dmabuf.message(),
                      [&](heddle_error* error) { return memory.domain->flush(memory.gpu, error); });
  }
  heddle_registration* handle = nullptr;
  heddle_error error{};
  const heddle_device_range given{sizeof given, range.bytes().data(), range.size(), exported.descriptor.get(),
                                  exported.offset};
  if (register_range_(rail_.handle(), &given, access & ~HEDDLE_ACCESS_ON_DEMAND, &handle, &error) == HEDDLE_OK)
    return {handle, rail_.calls().deregister};
  const Status refusal = provider_failure(error, rail_.name());
  if (no_dmabuf.ok()) throw Error(Code::provider_error, refusal.message());
  raise(Code::provider_error, "{}. Nor is it peer memory: {}", no_dmabuf.message(), refusal.message());
}

const Status& DeviceRegistrar::note_refusal(Status cause) noexcept {
  refusal_ = std::move(cause);
  const Status notice = failure(
      Code::ok,
      "a card refuses device memory, which is copied through pinned buffers on connections that start there. {}",
      refusal_.message());
  rail_.log().warn_once("device memory", notice.message());
  return refusal_;
}

}  // namespace heddle::detail
