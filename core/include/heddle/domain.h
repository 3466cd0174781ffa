/* The ABI of a memory domain: a plugin that knows one vendor's GPUs. C11 and C++.
 *
 * A domain named NAME is the file heddle-NAME.so, and exports one symbol, heddle_domain_table. It is loaded when a
 * program first asks for device memory, and never unloaded. Structs grow as those of heddle/provider.h do.
 *
 * A device address shares the process's address space, but the core never touches it. No call throws, and none leaves
 * the calling thread's own use of the GPU changed. Calls on one queue come from one thread at a time. The others are
 * thread-safe. docs/gpu.md is the guide.
 *
 * A program may reset a GPU, which frees its memory and its queues' pinned memory. From then on, calls that use that
 * GPU fail with HEDDLE_CAUSE_NO_DEVICE, identities are 0, and `free` and `close_queue` leave the GPU alone.
 */
#ifndef HEDDLE_DOMAIN_H
#define HEDDLE_DOMAIN_H

#include "heddle/provider.h"

#ifdef __cplusplus
extern "C" {
#endif

#define HEDDLE_DOMAIN_ABI 1

/* Owned by the domain, which may embed it in something larger. It lives for ever, with its strings. */
typedef struct heddle_gpu {
  size_t size;
  const char* name;
  const char* pci_address; /* as in /sys/bus/pci/devices, or "" */
  uint32_t index;
  uint32_t flags; /* HEDDLE_DEVICE_EMULATED */
} heddle_gpu;

/* Copies between one GPU and pinned host memory, which run in order while the caller goes on. Defined by the domain. */
typedef struct heddle_copy_queue heddle_copy_queue;

typedef struct heddle_domain {
  size_t size;
  uint32_t abi; /* HEDDLE_DOMAIN_ABI */

  /* The GPU of this index, or with -1 the one that the calling thread is using, or else the first. It takes none of
   * the GPU's memory. Fails with HEDDLE_CAUSE_NO_DEVICE if there is no driver or no such GPU. */
  heddle_result (*find_gpu)(int index, const heddle_gpu** gpu, heddle_error* error);

  /* All zeros, and aligned to 256 bytes. `length` is never 0. */
  heddle_result (*allocate)(const heddle_gpu* gpu, size_t length, void** data, heddle_error* error);
  void (*free)(const heddle_gpu* gpu, void* data);
  /* Readies any memory, and says whose it is. Fails with HEDDLE_CAUSE_SETTING, and leaves the memory as it was, unless
   * all of it is on one GPU, where the domain can copy it. */
  heddle_result (*adopt)(const void* data, size_t length, const heddle_gpu** gpu, heddle_error* error);
  /* Differs once any of these bytes have been freed, even if their address is in use again. 0 for memory that no card
   * may be given, as when its pages may move or its freeing cannot be seen: that is always staged, and not asked about
   * again. Other memory is asked about before each direct transfer, so it should be quick. */
  uint64_t (*identity)(const heddle_gpu* gpu, const void* data, size_t length);

  /* A new dmabuf that covers these bytes, at any alignment, and where in it they start. The caller closes it. */
  heddle_result (*export_dmabuf)(const heddle_gpu* gpu, const void* data, size_t length, int* descriptor,
                                 uint64_t* offset, heddle_error* error);
  /* Makes what a card has written so far visible to the GPU's running kernels. */
  heddle_result (*flush)(const heddle_gpu* gpu, heddle_error* error);

  /* Either side may be any host memory. Returns when the bytes are there. */
  heddle_result (*copy_now)(const heddle_gpu* gpu, void* to, const void* from, size_t length, heddle_error* error);

  /* With `length` bytes of pinned memory of its own. Its copies wait for none of the program's work on the GPU. */
  heddle_result (*open_queue)(const heddle_gpu* gpu, size_t length, heddle_copy_queue** queue, void** pinned,
                              heddle_error* error);
  /* Waits for its copies. */
  void (*close_queue)(heddle_copy_queue* queue);
  /* Starts a copy, one side of which is within the queue's pinned memory. After a failure nothing has been started. */
  heddle_result (*copy)(heddle_copy_queue* queue, void* to, const void* from, size_t length, heddle_error* error);
  /* Puts a mark behind the copies so far. If it fails, there is no mark, and those copies have ended. */
  heddle_result (*mark)(heddle_copy_queue* queue, heddle_error* error);
  /* Looks at the oldest mark, without waiting. HEDDLE_FULL: not yet reached. Otherwise the mark is gone, and the
   * copies before it have ended: all well with HEDDLE_OK, and perhaps not with HEDDLE_FAILED. */
  heddle_result (*pass_mark)(heddle_copy_queue* queue, heddle_error* error);
} heddle_domain;

/* The one symbol that a domain exports. All its calls are required. */
__attribute__((visibility("default"))) const heddle_domain* heddle_domain_table(void);

#ifdef __cplusplus
}
#endif

#endif
