// Takes the place of the direct path on processors whose barriers it does not know.
#include "mlx5/path.hpp"

namespace heddle::verbs::mlx5 {

bool supports(const Device&) noexcept { return false; }

OpenPath open(const Setup&) { throw Failure(HEDDLE_CAUSE_SETTING, "the mlx5 path needs x86-64 or aarch64"); }

}  // namespace heddle::verbs::mlx5
