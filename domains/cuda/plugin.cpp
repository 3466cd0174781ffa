// The plugin's entry point.
#include <new>

#include "common/refusal.hpp"
#include "copy_queue.hpp"
#include "dmabuf.hpp"
#include "failure.hpp"
#include "memory.hpp"

namespace heddle::cuda {
namespace {

template <class Step>
heddle_result attempt(heddle_error* error, Step step) noexcept try {
  step();
  return HEDDLE_OK;
} catch (const Failure& failure) {
  return refuse(error, failure.cause, failure.what());
} catch (const std::bad_alloc&) {
  return refuse(error, HEDDLE_CAUSE_LIMIT, "out of memory");
} catch (const std::exception& thrown) {
  return refuse(error, HEDDLE_CAUSE_OTHER, thrown.what());
}

const Gpu& as(const heddle_gpu* gpu) noexcept { return *static_cast<const Gpu*>(gpu); }
CopyQueue& as(heddle_copy_queue* queue) noexcept { return *static_cast<CopyQueue*>(queue); }

namespace entry {

heddle_result find_gpu(int index, const heddle_gpu** gpu, heddle_error* error) {
  return attempt(error, [&] { *gpu = &Gpu::find(index); });
}

heddle_result allocate(const heddle_gpu* gpu, std::size_t length, void** data, heddle_error* error) {
  return attempt(error, [&] { *data = reinterpret_cast<void*>(cuda::allocate(as(gpu), length)); });
}

/// It fails at exit and after a fork, when the memory is gone already.
void free(const heddle_gpu* gpu, void* data) {
  heddle_error ignored;
  attempt(&ignored, [&] { release(as(gpu), address_of(data)); });
}

heddle_result adopt(const void* data, std::size_t length, const heddle_gpu** gpu, heddle_error* error) {
  return attempt(error, [&] { *gpu = &cuda::adopt(address_of(data), length); });
}

std::uint64_t identity(const heddle_gpu* gpu, const void* data, std::size_t length) {
  std::uint64_t found = 0;
  heddle_error ignored;
  attempt(&ignored, [&] { found = cuda::identity(as(gpu), address_of(data), length); });
  return found;
}

heddle_result export_dmabuf(const heddle_gpu* gpu, const void* data, std::size_t length, int* descriptor,
                            std::uint64_t* offset, heddle_error* error) {
  return attempt(error, [&] {
    *descriptor = cuda::export_dmabuf(as(gpu), address_of(data), length);
    *offset = address_of(data) - page_floor(address_of(data));
  });
}

heddle_result flush(const heddle_gpu* gpu, heddle_error* error) {
  return attempt(error, [&] { flush_writes(as(gpu)); });
}

heddle_result copy_now(const heddle_gpu* gpu, void* to, const void* from, std::size_t length, heddle_error* error) {
  return attempt(error, [&] { cuda::copy_now(as(gpu), address_of(to), address_of(from), length); });
}

heddle_result open_queue(const heddle_gpu* gpu, std::size_t length, heddle_copy_queue** queue, void** pinned,
                         heddle_error* error) {
  return attempt(error, [&] {
    *queue = new CopyQueue(as(gpu), length);
    *pinned = as(*queue).pinned();
  });
}

void close_queue(heddle_copy_queue* queue) { delete &as(queue); }

heddle_result copy(heddle_copy_queue* queue, void* to, const void* from, std::size_t length, heddle_error* error) {
  return attempt(error, [&] { as(queue).copy(address_of(to), address_of(from), length); });
}

heddle_result mark(heddle_copy_queue* queue, heddle_error* error) {
  return attempt(error, [&] { as(queue).mark(); });
}

heddle_result pass_mark(heddle_copy_queue* queue, heddle_error* error) {
  bool is_reached = true;
  const heddle_result result = attempt(error, [&] { is_reached = as(queue).pass_mark(); });
  return is_reached ? result : HEDDLE_FULL;
}

}  // namespace entry

constexpr heddle_domain table{
    .size = sizeof table,
    .abi = HEDDLE_DOMAIN_ABI,
    .find_gpu = entry::find_gpu,
    .allocate = entry::allocate,
    .free = entry::free,
    .adopt = entry::adopt,
    .identity = entry::identity,
    .export_dmabuf = entry::export_dmabuf,
    .flush = entry::flush,
    .copy_now = entry::copy_now,
    .open_queue = entry::open_queue,
    .close_queue = entry::close_queue,
    .copy = entry::copy,
    .mark = entry::mark,
    .pass_mark = entry::pass_mark,
};

}  // namespace
}  // namespace heddle::cuda

const heddle_domain* heddle_domain_table() { return &heddle::cuda::table; }
