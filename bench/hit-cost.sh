#!/usr/bin/env bash
# What a hit in the registration cache costs as the cache grows. Fails if its instructions grow faster than the
# logarithm of the entries. The times are reported, not judged. See docs/performance.md.
#
# Usage: hit-cost.sh CACHE_HIT
set -euo pipefail

program=${1:?usage: hit-cost.sh CACHE_HIT}
counted=10000
timed=100000

# shellcheck source=bench/counting.sh
source "$(dirname "$0")/counting.sh"

median_time() { for _ in 1 2 3; do "$program" "$1" "$timed" "$2" || exit; done | sort -n | sed -n 2p; }

status=0
printf '%8s %13s %14s %12s\n' entries instructions 'ns, unwatched' 'ns, watched'
for power in 1 3 5; do
  entries=$((10 ** power))
  # Valgrind has no userfaultfd.
  LD_BIND_NOW=1 valgrind --quiet --tool=callgrind --collect-atstart=no --toggle-collect=measured_hit \
    --callgrind-out-file="$scratch/out" "$program" "$entries" "$counted" unwatched >/dev/null
  each=$(($(awk '$1 == "totals:" { print $2 }' "$scratch/out") / counted))
  unwatched=$(median_time "$entries" unwatched)
  watched=$(median_time "$entries" watched)
  printf '%8d %13d %14d %12d\n' "$entries" "$each" "$unwatched" "$watched"
  # Under 30 would mean that callgrind missed the function.
  if ((each < 30 || each > ${among_ten:=$each} * power)); then
    echo "FAILED: the count among $entries entries is out of range"
    status=1
  fi
done
exit "$status"
