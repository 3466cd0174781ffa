#!/usr/bin/env bash
# Prints what the library exports. Fails unless each plugin exports its table alone.
#
# Usage: symbols.sh LIBRARY [PLUGIN...]     CXX and NM name the tools.
set -euo pipefail
export LC_ALL=C
here=$(dirname "$(realpath "$0")")
library=$1
shift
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
  "$scratch/types" "$scratch/exports" | sort

for plugin; do
  exported=$("${NM:-nm}" --dynamic --defined-only --format=just-symbols "$plugin")
  table=heddle_provider_table
  [[ $plugin != */heddle-cuda.so ]] || table=heddle_domain_table
  [[ $exported != "$table" ]] || continue
  printf '%s\n' "FAILED: ${plugin##*/} must export $table alone, but has:" "$exported" >&2
  exit 1
done
