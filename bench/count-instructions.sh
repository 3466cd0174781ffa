#!/usr/bin/env bash
# Counts Heddle's instructions on the hot path, and fails above their limits, or on an allocation or system call. Given
# where UCX is installed, it also counts UCX's for the same work, and compares. A missed target is shown but is no
# failure. See docs/performance.md.
#
# Usage: count-instructions.sh BUILD_FOLDER [UCX_PREFIX]       KEEP names a folder for callgrind's profiles.
set -euo pipefail

build=${1:?usage: count-instructions.sh BUILD_FOLDER [UCX_PREFIX]}
ucx=${2:-}
here=$(dirname "$0")
# shellcheck source=bench/counting.sh
source "$here/counting.sh"
profiles=${KEEP:-$scratch}

# The row, its limit on x86-64 with GCC, its target (a count, or a multiple of UCX's), and its title.
rows='put-post   110 120  mlx5, post a put
      send-post  110 120  mlx5, post a tagged send
      put-life   120 0.6x mlx5, whole life of a put
      send-life  125 0.6x mlx5, whole life of a tagged send
      batch-post  51 50   mlx5, post a put in a batch of 32
      batch-life  61 -    mlx5, whole life of a put in a batch of 32
      receive    292 0.6x mlx5, receive a tagged message
      message    275 275  shm, one message at both ends
      unexpected 450 -    shm, likewise, if it comes before its receive'

# count LIBRARY RIG COMMAND...: prints "LIBRARY ROW INSTRUCTIONS" for each row of the rig.
count() {
  local library=$1 rig=$2 profile=$profiles/$1-$2 part=0 launcher=() name operations
  shift 2
  [[ $rig != mlx5 ]] || launcher=("$build/apps/softnic/heddle-softnic" --doorbells=poll --)
  LD_BIND_NOW=1 timeout 240 "${launcher[@]}" valgrind --quiet --tool=callgrind --collect-atstart=no \
    --toggle-collect='*toggled*' --zero-before=row_begins --dump-before=row_ends \
    --compress-strings=no --callgrind-out-file="$profile" "$@" "$rig" >"$scratch/names"
  while read -r name operations; do
    awk -v row="$library $name" -v operations="$operations" '$1 == "totals:" { print row, $2 / operations }' \
      "$profile.$((++part))"
  done <"$scratch/names"
}

# No allocation, lock or system call can be made without calling into another library. Our own waiting may sleep.
check_calls() {
  awk '
    /^calls=/ { getline; next }
    /^ob=/ { is_ours = /\/[^\/]*heddle[^\/]*$/ }
    /^fn=/ { name = substr($0, 4) }
    /^[0-9+*-]/ && $2 > 0 && !is_ours && name !~ /memcpy|memmove|clock_gettime|nanosleep/ { strays[name] = 1 }
    END {
      for (name in strays) { print "FAILED: the hot path calls " name; status = 1 }
      exit status
    }' "$profiles"/heddle-*.[0-9]
}

# Only the software NIC and shared memory are allowed, so no traffic can leave this host.
count_ucx() {
  local -x UCX_LOG_FILE=stderr UCX_FENCE_MODE=weak
  "${CXX:-c++}" -std=c++20 -O2 -g -isystem "$ucx/include" "$here/instructions/ucx.cpp" -o "$scratch/count-ucx" \
    -L "$ucx/lib" -Wl,-rpath,"$ucx/lib" -lucp -lucs
  UCX_TLS=rc_x UCX_NET_DEVICES=mlx5_0:1 count ucx mlx5 "$scratch/count-ucx"
  UCX_TLS=posix count ucx shm "$scratch/count-ucx"
}

{
  for rig in mlx5 shm; do count heddle "$rig" "$build/bench/count-heddle"; done
  [[ -z $ucx ]] || count_ucx
} >"$scratch/counts"

# Other compilers and processors give other counts, so there only a gross change fails.
margin=1.5
if [[ $(uname -m) == x86_64 ]] && ! grep -q 'clang version' "$build/core/libheddle.so"; then margin=1; fi

awk -v margin="$margin" '
  function shown(format, number) { return number ? sprintf(format, number) : "-" }
  BEGIN { layout = "%-48s %7s %6s %7s %6s  %s\n"; printf layout, "Instructions, for 8 bytes", "Heddle", "Limit", "UCX", "Ratio", "Target" }
  NR == FNR { counts[$1, $2] = $3; next }
  {
    ours = counts["heddle", $1]; theirs = counts["ucx", $1]; limit = $2 * margin; target = $3
    most = target ~ /x/ ? target * theirs : target + 0
    $1 = $2 = $3 = ""; sub(/^ +/, "")
    verdict = most ? (ours <= most ? ": met" : ": MISSED") : ""
    printf layout, $0, shown("%.1f", ours), limit, shown("%.1f", theirs), shown("%.2f", theirs ? ours / theirs : 0), target verdict
    # So low a count means that callgrind has missed the work.
    if (ours > limit || ours < limit / 3) { print "FAILED: that count is out of range"; status = 1 }
  }
  END { exit status }' "$scratch/counts" - <<<"$rows" || status=1
check_calls
exit "${status:-0}"
