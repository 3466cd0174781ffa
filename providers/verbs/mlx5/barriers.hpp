// The order in which the device must see our accesses, one barrier for each purpose.
//
// No emulator notices a missing barrier. So each one leaves its address and name in a section that is not loaded, by
// which a test finds it in the disassembly. Each is called from one place, so that its absence shows.
#pragma once

#if defined(__x86_64__)
// Ordinary memory keeps these orders by itself, so only the compiler needs stopping. Write-combining memory does not.
#define HEDDLE_STORES_THEN_STORES ""
#define HEDDLE_LOADS_THEN_ALL ""
#define HEDDLE_ALL_THEN_ALL ""
#define HEDDLE_DRAIN_STORES "sfence"
#elif defined(__aarch64__)
// The device is outside the inner shareable domain, which is all that the C++ fences cover.
#define HEDDLE_STORES_THEN_STORES "dmb oshst"
#define HEDDLE_LOADS_THEN_ALL "dmb oshld"
#define HEDDLE_ALL_THEN_ALL "dmb osh"
#define HEDDLE_DRAIN_STORES "dsb st"
#else
#error "The direct path has barriers for x86-64 and aarch64 only"
#endif

// The "?" keeps the note with its function, should the linker discard that as a duplicate.
#define HEDDLE_BARRIER(name, instruction)                             \
  [[gnu::always_inline]] inline void name() noexcept {                \
    asm volatile("990: " instruction                                  \
                 "\n.pushsection .heddle.barriers,\"?\",%%progbits"   \
                 "\n.quad 990b\n.asciz \"" #name "\"\n.popsection" :: \
                     : "memory");                                     \
  }

namespace heddle::verbs::mlx5 {

/// The device may fetch a WQE as soon as the doorbell record covers it.
HEDDLE_BARRIER(order_wqe_before_record, HEDDLE_STORES_THEN_STORES)
/// A doorbell makes the device read the record, which must be the new one.
HEDDLE_BARRIER(order_record_before_doorbell, HEDDLE_DRAIN_STORES)
/// A doorbell must not linger in a write-combining buffer, where the next one could overtake it or merge with it.
HEDDLE_BARRIER(flush_doorbell, HEDDLE_DRAIN_STORES)

/// A CQE and its message are valid only if they are read after the owner bit.
HEDDLE_BARRIER(order_owner_before_entry, HEDDLE_LOADS_THEN_ALL)
/// The device may overwrite a CQE as soon as the record passes it.
HEDDLE_BARRIER(order_entries_before_record, HEDDLE_LOADS_THEN_ALL)
/// The device may follow a receive slot's link, and overwrite its old message, as soon as the record covers it.
HEDDLE_BARRIER(order_slots_before_record, HEDDLE_ALL_THEN_ALL)

/// As for the send doorbell.
HEDDLE_BARRIER(order_arm_record_before_doorbell, HEDDLE_DRAIN_STORES)
/// The request must reach the device before this thread sleeps.
HEDDLE_BARRIER(flush_arm_doorbell, HEDDLE_DRAIN_STORES)

}  // namespace heddle::verbs::mlx5

#undef HEDDLE_BARRIER
#undef HEDDLE_STORES_THEN_STORES
#undef HEDDLE_LOADS_THEN_ALL
#undef HEDDLE_ALL_THEN_ALL
#undef HEDDLE_DRAIN_STORES
