#pragma once

/// Marks what the shared library exports.
#define HEDDLE_API __attribute__((visibility("default")))

/// Marks what is called for each message, which then takes no detour through the procedure linkage table.
#if __has_attribute(noplt)
#define HEDDLE_HOT __attribute__((noplt))
#else
#define HEDDLE_HOT
#endif

/// Marks a thin wrapper that a compiler would otherwise call, as it tends to in a coroutine.
#define HEDDLE_INLINE __attribute__((always_inline)) inline
