#include <climits>

#include "c/handles.hpp"

namespace heddle::c {
namespace {

static_assert(agree(MemoryKind::host, HEDDLE_MEMORY_HOST) && agree(MemoryKind::shared, HEDDLE_MEMORY_SHARED) &&
              agree(MemoryKind::device, HEDDLE_MEMORY_DEVICE));

std::int64_t gpu_chosen_by(const heddle_memory_options& options) {
  if (known_flags(options.flags, HEDDLE_MEMORY_CHOOSE_GPU) == 0) {
    if (options.gpu != 0) {
      detail::raise(Code::invalid_argument, "options->gpu is set, but options->flags lacks HEDDLE_MEMORY_CHOOSE_GPU");
    }
    return MemoryOptions{}.gpu;
  }
  if (options.kind != HEDDLE_MEMORY_DEVICE) {
    detail::raise(Code::invalid_argument, "HEDDLE_MEMORY_CHOOSE_GPU needs options->kind to be HEDDLE_MEMORY_DEVICE");
  }
  if (options.gpu > INT_MAX) {
    detail::raise(Code::invalid_argument, "options->gpu is {}, which is no GPU's index", options.gpu);
  }
  return static_cast<std::int64_t>(options.gpu);
}

MemoryOptions memory_options_of(const heddle_memory_options* given) {
  const heddle_memory_options options = read_options(given);
  if (options.kind > HEDDLE_MEMORY_DEVICE) {
    detail::raise(Code::invalid_argument, "options->kind is {}, which Heddle {} does not know", options.kind,
                  version());
  }
  return {.kind = static_cast<MemoryKind>(options.kind), .gpu = gpu_chosen_by(options)};
}

}  // namespace
}  // namespace heddle::c

heddle_code heddle_memory_allocate(const heddle_context* context, size_t length, const heddle_memory_options* options,
                                   heddle_memory** memory) {
  return capi::give(__func__, memory, "memory", [&] {
    return new heddle_memory{capi::need(context, "context").allocate(length, capi::memory_options_of(options))};
  });
}

heddle_code heddle_memory_register(const heddle_context* context, void* data, size_t length,
                                   const heddle_memory_options* options, heddle_memory** memory) {
  return capi::give(__func__, memory, "memory", [&] {
    const heddle::MutableBytes bytes = capi::need_bytes(data, length, "data");
    return new heddle_memory{capi::need(context, "context").register_memory(bytes, capi::memory_options_of(options))};
  });
}

heddle_code heddle_memory_register_read_only(const heddle_context* context, const void* data, size_t length,
                                             const heddle_memory_options* options, heddle_memory** memory) {
  return capi::give(__func__, memory, "memory", [&] {
    const heddle::Bytes bytes = capi::need_bytes(data, length, "data");
    const heddle::MemoryOptions how = capi::memory_options_of(options);
    return new heddle_memory{capi::need(context, "context").register_read_only(bytes, how)};
  });
}

heddle_code heddle_memory_register_dmabuf(const heddle_context* context, int descriptor, uint64_t offset, void* data,
                                          size_t length, heddle_memory** memory) {
  return capi::give(__func__, memory, "memory", [&] {
    const heddle::MutableBytes bytes = capi::need_bytes(data, length, "data");
    return new heddle_memory{capi::need(context, "context").register_dmabuf(descriptor, offset, bytes)};
  });
}

void heddle_memory_destroy(heddle_memory* memory) { delete memory; }

void* heddle_memory_data(const heddle_memory* memory) {
  return capi::peek(__func__, memory, "memory", [](auto& self) { return self.bytes().data(); });
}

size_t heddle_memory_length(const heddle_memory* memory) {
  return capi::peek(__func__, memory, "memory", [](auto& self) { return self.bytes().size(); });
}

bool heddle_memory_is_device(const heddle_context* context, const void* data, size_t length) {
  return capi::peek(__func__, context, "context",
                    [&](auto& self) { return self.is_device_memory(capi::bytes_at(data, length)); });
}

heddle_code heddle_memory_copy(const heddle_context* context, void* to, const void* from, size_t length) {
  return capi::guarded(__func__, [&] {
    capi::need(context, "context").copy(capi::need_bytes(to, length, "to"), capi::need_bytes(from, length, "from"));
  });
}

heddle_code heddle_memory_invalidate(const heddle_context* context, const void* data, size_t length) {
  return capi::guarded(__func__,
                       [&] { capi::need(context, "context").invalidate(capi::need_bytes(data, length, "data")); });
}
