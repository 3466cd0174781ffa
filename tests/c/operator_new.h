/* Counts this thread's C++ allocations, the library's among them, and makes them fail on demand. */
#ifndef HEDDLE_TESTS_C_OPERATOR_NEW_H
#define HEDDLE_TESTS_C_OPERATOR_NEW_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* How many were asked for so far. */
size_t allocations(void);
/* After `allowed` more, the next `refused` fail. */
void ration_allocations(size_t allowed, size_t refused);

#ifdef __cplusplus
}
#endif

#endif
