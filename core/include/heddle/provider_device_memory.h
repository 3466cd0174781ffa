/* The extension through which a provider's card reaches a GPU's memory directly. Without it, the core copies.
 *
 * It needs HEDDLE_CAP_REGISTER_LOCAL. The provider must never touch the bytes of such a registration with the CPU:
 * not to inline a short write, and not to finish a short read. The core uses one only for `write`, `read` and windows,
 * and for peers.
 */
#ifndef HEDDLE_PROVIDER_DEVICE_MEMORY_H
#define HEDDLE_PROVIDER_DEVICE_MEMORY_H

#include "heddle/provider.h"

#ifdef __cplusplus
extern "C" {
#endif

#define HEDDLE_DEVICE_MEMORY "device_memory"

typedef struct heddle_device_range {
  size_t size;
  void* data; /* what work calls its first byte */
  size_t length;
  /* Read during the call only. With -1 there is none, and the kernel may know the address as peer memory. */
  int dmabuf;
  uint64_t dmabuf_offset; /* of the first byte; equal to its address modulo the page size */
} heddle_device_range;

typedef struct heddle_device_memory {
  size_t size;
  /* Like `register_memory`, and ended by `deregister`. Never on demand. */
  heddle_result (*register_range)(heddle_transport* transport, const heddle_device_range* range, uint32_t access,
                                  heddle_registration** registration, heddle_error* error);
} heddle_device_memory;

#ifdef __cplusplus
}
#endif

#endif
