#!/usr/bin/env bash
# The library exports exactly the symbols in symbols.txt, and each plugin exports its table alone.
#
# Usage: symbols.sh check|update LIBRARY [PLUGIN...]     CXX and NM name the tools.
set -euo pipefail
export LC_ALL=C
here=$(dirname "$(realpath "$0")")
baseline=$here/symbols.txt
mode=$1
library=$2
shift 2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Left out are the version's own symbol, and the API's inline functions, variables and templates. Which of those get a
# symbol depends on the compiler and its options, and every program has its own copies.
exports() {
  "${NM:-nm}" --dynamic --defined-only "$1" | awk '$2 != "A" && !($2 ~ /[WVu]/ && $3 ~ /^_ZN[KRO]*6heddle/) { print $3 }'
}

# A C symbol says nothing of its type. So each is made the parameter of a C++ function, whose symbol does.
print_c_types() {
  {
    for header in "$here"/../../core/include/heddle/*.h; do echo "#include \"heddle/${header##*/}\""; done
    sed -n 's/^\(heddle_[^@]*\).*/void of_\1(decltype(\1)*) {}/p' "$scratch/exports"
  } >"$scratch/types.cpp"
  ${CXX:-c++} -std=c++20 -I"$here/../../core/include" -c -o "$scratch/types.o" "$scratch/types.cpp"
  "${NM:-nm}" --demangle --defined-only "$scratch/types.o" | sed -n 's/.* T of_\([^(]*\)(\(.*\))$/\1 \2/p'
}

exports "$library" >"$scratch/exports"
print_c_types >"$scratch/types"
awk -F '[ @]' 'FILENAME == ARGV[1] { type[$1] = substr($0, length($1) + 1); next } { print $0 type[$1] }' \
  "$scratch/types" "$scratch/exports" | sort >"$scratch/found"

status=0
# complain HEADING LINES
complain() {
  [[ -n $2 ]] || return 0
  echo "FAILED: $1"
  c++filt <<<"$2" | sed 's/^/  /'
  status=1
}

if [[ $mode == update ]]; then
  diff "$baseline" "$scratch/found" | c++filt || cp "$scratch/found" "$baseline"
  exit
fi

complain "these symbols are gone or have changed, which breaks programs that are already built:" \
  "$(comm -23 "$baseline" "$scratch/found")"
complain "these symbols are new, and once released must be kept for good:" "$(comm -13 "$baseline" "$scratch/found")"
((status == 0)) || echo "If that is meant, run 'ninja -C build update-symbols' and commit tests/baselines/symbols.txt."

for plugin; do
  complain "${plugin##*/} must export heddle_provider_table alone:" \
    "$("${NM:-nm}" --dynamic --defined-only --format=just-symbols "$plugin" | diff - <(echo heddle_provider_table))"
done
exit "$status"
