#!/usr/bin/env bash
# An installed tree works wherever it is moved, and loads its own libraries and plugins, none of the build tree's.
#
# Usage: moved-tree.sh BUILD_FOLDER BINDIR PROVIDER
# shellcheck source=tests/install/common.sh
source "$(dirname "$0")/common.sh"
build=$(realpath "$1")
bindir=$2
provider=$3

install_and_move "$build"

command=("$tree$bindir/heddle" pingpong --local --provider "$provider" -s '8,64K' -n 20 --verify --json)
[[ $provider != verbs ]] || command=("$tree$bindir/heddle-softnic" -- "${command[@]}")
run env LD_DEBUG=files LD_DEBUG_OUTPUT="$scratch/loader" "${command[@]}"
expect_status 0
expect_equal "$(jq -c '[.provider, .results[].verified]' <<<"$stdout")" "[\"$provider\",true,true]"

# The dynamic loader names each library that it starts, in every process.
loaded=$(sed -n 's/.*calling init: //p' loader.* | sort -u)
while read -r name; do
  # The software NIC preloads its library through a link that is gone by now. It is checked below.
  [[ -e $name ]] || continue
  library=$(realpath "$name")
  [[ $library == "$tree"/* || ($library != "$build"/* && ${library##*/} != *heddle*) ]] ||
    fail "$library was loaded from outside the installed tree"
done <<<"$loaded"
expect_contains "$loaded" "/libheddle.so"
expect_contains "$loaded" "/heddle/heddle-${provider%:*}.so"

if [[ $provider == verbs ]]; then
  run "$tree$bindir/heddle-softnic" -- grep libheddle-softnic /proc/self/maps
  expect_status 0
  expect_contains "$stdout" "$tree/"
  expect_lacks "$stdout" "$build/"
fi
