#!/usr/bin/env bash
# What idle peers cost a server. Fails if the core keeps 4 KiB or more for each, if they multiply the
# instructions of a busy peer's round trip, or if their full budgets add to those. The times are reported, not judged.
# See docs/performance.md.
#
# Usage: crowd-cost.sh CROWD PROVIDER PEERS
set -euo pipefail

program=${1:?usage: crowd-cost.sh CROWD PROVIDER PEERS}
trips=500

# shellcheck source=bench/counting.sh
source "$(dirname "$0")/counting.sh"

# Here, since a program under valgrind cannot raise it.
ulimit -S -n $((${3:?} * 3 + 1000))
"$program" time "${@:2}"

LD_BIND_NOW=1 valgrind --quiet --tool=callgrind --collect-atstart=no --toggle-collect=measured_round \
  --dump-after=measured_round --callgrind-out-file="$scratch/%p" "$program" count "${@:2}"
each() { echo $(($(awk '$1 == "totals:" { print $2 }' "$scratch"/*."$1") / trips)); }
alone=$(each 1)
crowded=$(each 2)
full=$(each 3)
printf '%-24s %9d %12d\n' 'instructions, round trip' "$alone" "$crowded"
printf '%-24s %22d\n' 'likewise, full budgets' "$full"
# Under 1,000 would mean that callgrind missed the function.
if ((alone < 1000 || crowded > 3 * alone || full < alone || full > crowded + 1000)); then
  echo "FAILED: the counts are out of range"
  exit 1
fi
