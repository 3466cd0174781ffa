/* Memory that stays registered. Every worker of the context recognises any part of it by its address, and transfers it
 * with no copy, lock or system call. Any thread may make these calls. */
#ifndef HEDDLE_C_MEMORY_H
#define HEDDLE_C_MEMORY_H

#include "heddle/c/base.h"

enum {
  HEDDLE_MEMORY_HOST = 0,
  /* Host memory that peers on shm can map, if a region covers exactly all of it: their puts and gets are then plain
   * copies. Each allocation takes a descriptor and whole pages. Only for heddle_memory_allocate. */
  HEDDLE_MEMORY_SHARED = 1,
  /* A GPU's memory, which the CPU cannot touch. While its handle lives, any operation takes it as a buffer. */
  HEDDLE_MEMORY_DEVICE = 2
};

typedef struct heddle_memory_options {
  size_t size;
  uint64_t kind;  /* HEDDLE_MEMORY_HOST, _SHARED or _DEVICE */
  uint64_t flags; /* HEDDLE_MEMORY_CHOOSE_GPU */
  uint64_t gpu;   /* must be 0 without that flag */
} heddle_memory_options;
enum {
  /* Allocates device memory on the GPU whose index is `gpu`. Without this flag it is on the GPU that the calling thread
   * is using, or else the first. */
  HEDDLE_MEMORY_CHOOSE_GPU = 1 << 0
};

/* All zeros. Aligned to 64 bytes, and host memory to 4096 if there are that many. A forked child does not inherit
 * it. */
HEDDLE_C_API heddle_code heddle_memory_allocate(const heddle_context* context, size_t length,
                                                const heddle_memory_options* options, heddle_memory** memory);

/* Keeps the caller's own memory registered. Its mapping must not change until the handle is destroyed.
 * Fails if it is not mapped and writable, overlaps other such memory, or exceeds a limit. */
HEDDLE_C_API heddle_code heddle_memory_register(const heddle_context* context, void* data, size_t length,
                                                const heddle_memory_options* options, heddle_memory** memory);
/* Likewise, for memory that is only sent or put from, and so need not be writable. */
HEDDLE_C_API heddle_code heddle_memory_register_read_only(const heddle_context* context, const void* data,
                                                          size_t length, const heddle_memory_options* options,
                                                          heddle_memory** memory);

/* Device memory of any vendor, as `length` bytes from `offset` in a dmabuf. Operations name it by the addresses from
 * `data` on, which must be no host memory, and equal `offset` modulo the page size. Only a card can reach it, so an
 * operation that would have to copy it fails. The descriptor stays yours. */
HEDDLE_C_API heddle_code heddle_memory_register_dmabuf(const heddle_context* context, int descriptor, uint64_t offset,
                                                       void* data, size_t length, heddle_memory** memory);

/* Frees what was allocated. Operations on the memory must have ended. */
HEDDLE_C_API void heddle_memory_destroy(heddle_memory* memory);

HEDDLE_C_API void* heddle_memory_data(const heddle_memory* memory);
HEDDLE_C_API size_t heddle_memory_length(const heddle_memory* memory);

/* Whether any of these bytes lie in device memory that has a handle from this context. */
HEDDLE_C_API bool heddle_memory_is_device(const heddle_context* context, const void* data, size_t length);
/* Copies between host and device memory in any combination, and waits for that. */
HEDDLE_C_API heddle_code heddle_memory_copy(const heddle_context* context, void* to, const void* from, size_t length);

/* Tells the registration cache that these pages are about to be unmapped, or have been. Call it before their address
 * can be used again. Given valid arguments, it takes no lock and never allocates, so an allocator's hook may call
 * it. */
HEDDLE_C_API heddle_code heddle_memory_invalidate(const heddle_context* context, const void* data, size_t length);

#endif
