// Stands in for the mlx5 path's barriers, so that a test can see what has been stored when each is reached.
#pragma once

#include <functional>
#include <string>

namespace heddle::verbs::mlx5 {

inline std::function<void(const std::string&)> on_barrier;

inline void order_wqe_before_record() { on_barrier(__func__); }
inline void order_record_before_doorbell() { on_barrier(__func__); }
inline void flush_doorbell() { on_barrier(__func__); }
inline void order_owner_before_entry() { on_barrier(__func__); }
inline void order_entries_before_record() { on_barrier(__func__); }
inline void order_slots_before_record() { on_barrier(__func__); }
inline void order_arm_record_before_doorbell() { on_barrier(__func__); }
inline void flush_arm_doorbell() { on_barrier(__func__); }

}  // namespace heddle::verbs::mlx5
