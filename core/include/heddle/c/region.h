/* A region is memory that peers may reach with put, get and atomics. A key is one peer's right to a range of it. */
#ifndef HEDDLE_C_REGION_H
#define HEDDLE_C_REGION_H

#include "heddle/c/operation.h"

/* What peers may do to a region. Atomics need both rights. */
typedef uint32_t heddle_rights;
enum { HEDDLE_RIGHTS_READ = 1, HEDDLE_RIGHTS_WRITE = 2, HEDDLE_RIGHTS_READ_WRITE = 3 };

/* A plain value, which owns nothing: copy it freely. All zero, it grants nothing. Serialize it to send it. */
typedef struct heddle_key {
  uint64_t opaque[5];
} heddle_key;

#define HEDDLE_KEY_BYTES 44 /* when it is serialized */

typedef struct heddle_region_options {
  size_t size;
  uint64_t flags; /* HEDDLE_REGION_* */
} heddle_region_options;
enum {
  /* Lets the device run atomics, so that they need no progress from the owner. They are then not atomic against any
   * processor's, so only endpoints with HEDDLE_ENDPOINT_DEVICE_ATOMICS on that one device get a key. If the first
   * endpoint to get a key has no such device, the worker runs them, as it does without this. */
  HEDDLE_REGION_DEVICE_ATOMICS = 1 << 0,
  /* Promises that each key reaches its peer in a message on that same connection. A card can then lend the memory
   * without a registration for each key, which suits a region that lives for one request. heddle_region_destroy then
   * waits for the card, and heddle_region_close does not. */
  HEDDLE_REGION_KEYS_IN_BAND = 1 << 1
};

/* Offers memory to the peers that are given a key. It stays yours, and must stay valid while the region lives. */
HEDDLE_C_API heddle_code heddle_region_create(heddle_worker* worker, void* data, size_t length, heddle_rights rights,
                                              const heddle_region_options* options, heddle_region** region);
/* Likewise, with HEDDLE_RIGHTS_READ. */
HEDDLE_C_API heddle_code heddle_region_create_read_only(heddle_worker* worker, const void* data, size_t length,
                                                        heddle_region** region);
/* Ends all access at once, so the memory may then be freed or reused. But a peer that uses a key before it has heard of
 * that may lose its connection. So revoke first, unless its peers are known to be done. */
HEDDLE_C_API void heddle_region_destroy(heddle_region* region);

HEDDLE_C_API void* heddle_region_data(const heddle_region* region);
HEDDLE_C_API size_t heddle_region_length(const heddle_region* region);

/* The key to send to `peer`, which can use it on its end of that connection only. The first key for a provider
 * registers the memory there. Fails if that does, if the region is revoked, or if the endpoint is dead or another
 * worker's. */
HEDDLE_C_API heddle_code heddle_region_key(heddle_region* region, const heddle_endpoint* peer, heddle_key* key);
/* Likewise for a part, beyond which the peer can reach nothing, whatever its own library does. Each different part is
 * registered anew, and stays open until the region ends. */
HEDDLE_C_API heddle_code heddle_region_key_range(heddle_region* region, const heddle_endpoint* peer, size_t offset,
                                                 size_t length, heddle_key* key);

/* Asks the peers that have keys to stop, and succeeds once none can touch the memory. Their transfers with those keys
 * then fail alone, with HEDDLE_CODE_ACCESS_DENIED. Once a peer has been silent for peer.grace, or at the timeout,
 * access ends without its answer, as if the region were destroyed. It cannot be cancelled, and heddle_op_release waits
 * for it. Wait for it before you reuse the memory. */
HEDDLE_C_API heddle_code heddle_region_revoke(heddle_region* region, const heddle_options* options, heddle_op* op);
/* Likewise for peers that are known to be done with their keys: it does not ask them. */
HEDDLE_C_API heddle_code heddle_region_close(heddle_region* region, heddle_op* op);

/* Any thread may make the calls below. */

/* Writes HEDDLE_KEY_BYTES, and fails if `length` is less. */
HEDDLE_C_API heddle_code heddle_key_serialize(const heddle_key* key, void* buffer, size_t length);
/* Fails unless these are exactly the bytes of a key. */
HEDDLE_C_API heddle_code heddle_key_parse(const void* data, size_t length, heddle_key* key);

/* The key for part of this range. `part` may be `key`. A slice is checked on the side that uses the key; the owner's
 * side checks only the key that it made. Fails with HEDDLE_CODE_ACCESS_DENIED if the part reaches past the end. */
HEDDLE_C_API heddle_code heddle_key_slice(const heddle_key* key, uint64_t offset, uint64_t length, heddle_key* part);

HEDDLE_C_API uint64_t heddle_key_length(const heddle_key* key);
HEDDLE_C_API heddle_rights heddle_key_rights(const heddle_key* key);
/* Whether the owner's device runs atomics on this region. Otherwise its worker does. */
HEDDLE_C_API bool heddle_key_has_device_atomics(const heddle_key* key);

#endif
