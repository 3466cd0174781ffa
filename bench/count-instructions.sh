#!/usr/bin/env bash
# Counts the instructions that posting takes on the mlx5 path, and fails above the limit. See docs/performance.md.
#
# Usage: count-instructions.sh HEDDLE_SOFTNIC POST_COST
set -euo pipefail

usage='usage: count-instructions.sh HEDDLE_SOFTNIC POST_COST'
softnic=${1:?$usage}
program=${2:?$usage}
posts=4096
limit=180

# shellcheck source=bench/counting.sh
source "$(dirname "$0")/counting.sh"

status=0
for operation in put send; do
  "$softnic" --doorbells=poll -- env LD_BIND_NOW=1 valgrind --quiet --tool=callgrind --collect-atstart=no \
    --toggle-collect="measured_$operation" --callgrind-out-file="$scratch/$operation" "$program" "$operation" "$posts"
  total=$(awk '$1 == "totals:" { print $2 }' "$scratch/$operation")
  tenths=$(((total * 10 + posts / 2) / posts))
  echo "8-byte $operation: $((tenths / 10)).$((tenths % 10)) instructions (mean of $posts; limit $limit)"
  # No WQE can be built in fewer than 30, so such a count means that callgrind missed the function.
  if ((total > limit * posts || total < 30 * posts)); then
    echo "FAILED: the count for $operation is out of range"
    status=1
  fi
done
exit "$status"
