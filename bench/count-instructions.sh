#!/usr/bin/env bash
# Counts Heddle's instructions for the rows of instructions/limits.txt, and fails above a limit or UCX's count, or on an
# allocation or system call. UCX's counts are those on record, unless it is told where UCX is installed. See README.md.
#
# Usage: count-instructions.sh BUILD_FOLDER [UCX_PREFIX]
#
#   ROWS=REGEX     only the rows that match
#   KEEP=FOLDER    keeps callgrind's profiles there, each with a list of its functions
#   UPDATE=1       writes what was counted to limits.txt
set -euo pipefail

build=${1:?usage: count-instructions.sh BUILD_FOLDER [UCX_PREFIX]}
ucx=${2:-}
here=$(dirname "$0")
# shellcheck source=bench/counting.sh
source "$here/counting.sh"
limits=$here/instructions/limits.txt
profiles=${KEEP:-$scratch}
mkdir -p "$profiles"

# Prints "ROW LIMIT UCX PLAIN" for each row that is wanted, and for the plain rows that those are shown against.
choose_rows() {
  awk -v wanted="${ROWS:-}" '
    function plain(row) { return sub(/-(deep|mixed|backlog|timeout|await|c|call|peers)$/, "", row) ? row : "-" }
    !/^[a-z]/ { next }
    NR == FNR { if ($1 ~ wanted) for (row = $1; row != "-"; row = plain(row)) chosen[row] = 1; next }
    $1 in chosen { print $1, $2, $3, plain($1) }' "$limits" "$limits"
}

# list_functions PROFILE OPERATIONS: prints each function's own instructions for one operation, its library and its name.
list_functions() {
  awk -v operations="$2" '
    /^calls=/ { getline; next }
    /^ob=/ { library = $0; sub(/.*\//, "", library) }
    /^fn=/ { name = substr($0, 4) }
    /^[0-9+*-]/ && $2 > 0 { counts[sprintf("%-20s %s", library, name)] += $2 }
    END { for (name in counts) printf "%9.2f %s\n", counts[name] / operations, name }' "$1" | LC_ALL=C sort -rn
}

# check_calls ROW LIST: no allocation, lock or system call can be made without calling into another library.
check_calls() {
  # The sleep is the benchmark's own.
  local allowed='mem(cpy|move|set|cmp)|_Rb_tree_|clock_gettime|clock::now|nanosleep'
  # One getrandom gives 512 keys.
  [[ $1 != shm/rendezvous* ]] || allowed+='|process_vm_readv|getrandom|asynccancel'
  awk -v row="$1" -v allowed="$allowed" '$2 !~ /heddle/ && $0 !~ allowed { print "FAILED: " row " calls " $3 }' "$2"
}

# count LIBRARY RIG PROGRAM: prints "LIBRARY ROW INSTRUCTIONS" for each chosen row of the rig. A copy to leave out
# follows its row, as a negative count.
count() {
  local library=$1 rig=$2 out=$scratch/$1.$2 part=0 launcher=() names name operations row kept
  mapfile -t names < <(sed -n "s|^$rig/\([^ ]*\).*|\1|p" "$scratch/rows")
  ((${#names[@]} > 0)) || return 0
  [[ $rig == shm ]] || launcher=("$build/apps/softnic/heddle-softnic" --doorbells=poll)
  [[ $rig != rails ]] || launcher+=(--host "$here/instructions/two-cards.toml")
  [[ $rig == shm ]] || launcher+=(--)
  # Valgrind counts a string instruction once for each byte, so both libraries' copies are kept to vector loops.
  LD_BIND_NOW=1 UCX_BUILTIN_MEMCPY_MIN=inf UCX_LOG_FILE=stderr \
    GLIBC_TUNABLES=glibc.cpu.x86_rep_movsb_threshold=0x1000000:glibc.cpu.x86_rep_stosb_threshold=0x1000000 \
    timeout 120 "${launcher[@]}" valgrind --quiet --tool=callgrind --collect-atstart=no --toggle-collect='*toggled*' \
    --zero-before=row_begins --dump-before=row_ends --compress-strings=no --callgrind-out-file="$out" \
    "$3" "${rig/rails/mlx5}" "${names[@]}" >"$out.names" || { echo "FAILED: $library on $rig ended with status $?" >&2 && exit 1; }
  while read -r name operations; do
    part=$((part + 1))
    if [[ $name == copy ]]; then
      operations=-1
    else
      row=$rig/$name kept=$profiles/$library-$rig-$name
      # callgrind_annotate would charge everything to the calls that were under way when the row began.
      sed '/^calls=0 /,+1d' "$out.$part" >"$kept"
      list_functions "$kept" "$operations" >"$kept.txt"
      [[ $library != heddle ]] || check_calls "$row" "$kept.txt" >>"$scratch/strays"
    fi
    awk -v row="$library $row" -v share="$operations" '$1 == "totals:" { print row, $2 / share }' "$out.$part"
  done <"$out.names"
}

count_ucx() {
  local program=$build/bench/count-ucx sources
  sources=$(cat "$here"/instructions/*.?pp - <<<"$ucx" | cksum)
  if [[ ! -x $program ]] || ! grep -qsx "$sources" "$program.sum"; then
    "${CXX:-c++}" -std=c++20 -O2 -isystem "$ucx/include" "$here/instructions/ucx.cpp" -o "$program" \
      -L "$ucx/lib" -Wl,-rpath,"$ucx/lib" -lucp -lucs
    echo "$sources" >"$program.sum"
  fi
  for rig in shm mlx5; do count ucx "$rig" "$program"; done
}

# A limit is 3% above its count.
update_limits() {
  awk '
    FILENAME != ARGV[3] { counts[$1, $2] += $3; next }
    ("heddle", $1) in counts {
      limit = int(counts["heddle", $1] * 1.03) + 1
      $0 = sprintf("%-48s %6s %6s", $1, limit, ("ucx", $1) in counts ? sprintf("%.0f", counts["ucx", $1]) : $3)
    }
    { print }' "$scratch"/{heddle,ucx} "$limits" >"$scratch/limits"
  cp "$scratch/limits" "$limits"
}

report() {
  # Other compilers and processors give other counts, so there only a gross change fails.
  local margin=1.5
  if [[ $(uname -m) == x86_64 ]] && ! grep -q 'clang version' "$build/bench/count-heddle"; then margin=1; fi
  choose_rows | awk -v margin="$margin" '
    function shown(format, number) { return number ? sprintf(format, number) : "-" }
    function fail(problem) { failures = failures "FAILED: " problem "\n" }
    BEGIN { layout = "%-46s %7s %7s %7s %7s %6s\n"; printf layout, "Instructions", "Heddle", "Excess", "Limit", "UCX", "Ratio" }
    $1 == "heddle" || $1 == "ucx" { counts[$1, $2] += $3; next }
    {
      row = $1; limit = $2 * margin; plain = $4; ours = counts["heddle", row]
      # Where UCX lacks the variant, its plain form stands for it.
      theirs = shown_for[row] = ("ucx", row) in counts ? counts["ucx", row] : $3 != "-" ? $3 : shown_for[plain]
      excess = plain == "-" ? "" : sprintf("%+.0f", ours - counts["heddle", plain])
      printf layout, row, shown("%.1f", ours), excess, limit, shown("%.0f", theirs), shown("%.2f", theirs ? ours / theirs : 0)
      if (ours > limit) fail(row " is above its limit")
      if (row ~ /-call$/ && ours - counts["heddle", plain] > 300 * margin) fail(row " takes over 300 more than " plain)
      # UCX has no calls, so its bare request is only shown beside one.
      if (theirs && row !~ /-call/ && ours > theirs * margin) fail(row " takes more than UCX")
      if (ours < 20) fail("callgrind has missed the work of " row)
    }
    END { printf "%s", failures; exit failures != "" }' "$scratch"/{heddle,ucx} -
}

# If the software NIC is kept from its processor, the polls that wait for it are counted too. That only ever adds, so a
# row that has really grown fails each time.
recount_failed_rows() {
  local rig
  report | sed -nE 's#^FAILED: ((mlx5|rails)/[^ ]+) (is above|takes).*#\1 -#p' | sort -u >"$scratch/rows" || true
  [[ -s $scratch/rows ]] || return 0
  sed 's/\(.*\) -/Counting \1 again./' "$scratch/rows"
  awk 'NR == FNR { again[$1]; next } !($2 in again)' "$scratch"/{rows,heddle} >"$scratch/kept"
  for rig in mlx5 rails; do count heddle "$rig" "$build/bench/count-heddle"; done >>"$scratch/kept"
  mv "$scratch/kept" "$scratch/heddle"
}

choose_rows >"$scratch/rows"
[[ -s $scratch/rows ]] || { echo "No row of $limits matches ${ROWS:-}." >&2 && exit 2; }

# On mlx5 a run mostly waits, so the two libraries go side by side.
status=0
{ [[ -z $ucx ]] || count_ucx; } >"$scratch/ucx" &
theirs=$!
for rig in shm mlx5 rails; do count heddle "$rig" "$build/bench/count-heddle"; done >"$scratch/heddle" &
wait $! || status=1
wait "$theirs" || status=1
((status == 0)) || exit 1

[[ -z ${UPDATE:-} ]] || update_limits
for _ in 1 2; do recount_failed_rows; done
report || status=1
if grep . "$scratch/strays"; then status=1; fi
exit "$status"
