#include "c/handles.hpp"

namespace heddle::c {
namespace {

static_assert(agree(MemoryKind::host, HEDDLE_MEMORY_HOST) && agree(MemoryKind::shared, HEDDLE_MEMORY_SHARED));

MemoryOptions memory_options_of(const heddle_memory_options* given) {
  const std::uint64_t kind = read_options(given).kind;
  if (kind > HEDDLE_MEMORY_SHARED) {
    detail::raise(Code::invalid_argument, "options->kind is {}, which Heddle {} does not know", kind, version());
  }
  return {.kind = static_cast<MemoryKind>(kind)};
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

void heddle_memory_destroy(heddle_memory* memory) { delete memory; }

void* heddle_memory_data(const heddle_memory* memory) {
  return capi::peek(__func__, memory, "memory", [](auto& self) { return self.bytes().data(); });
}

size_t heddle_memory_length(const heddle_memory* memory) {
  return capi::peek(__func__, memory, "memory", [](auto& self) { return self.bytes().size(); });
}

heddle_code heddle_memory_invalidate(const heddle_context* context, const void* data, size_t length) {
  return capi::guarded(__func__,
                       [&] { capi::need(context, "context").invalidate(capi::need_bytes(data, length, "data")); });
}
