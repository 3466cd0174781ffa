#!/usr/bin/env bash
# A CMake project finds an installed tree that has been moved, if its version will do, and builds and runs with it.
#
# Usage: cmake.sh BUILD_FOLDER PREFIX VERSION
# shellcheck source=tests/install/common.sh
source "$(dirname "$0")/common.sh"

install_and_move "$1"
prefix=$tree$2
IFS=. read -r major minor _ <<<"$3"

# configure LANGUAGE SUFFIX WANTED_VERSION
configure() {
  run cmake -G Ninja -S "$consumer" -B "$2" -DCMAKE_PREFIX_PATH="$prefix" \
    -DLANGUAGE="$1" -DSOURCE="consumer.$2" -DWANTED_VERSION="$3"
}

for language in C:c CXX:cpp; do
  suffix=${language#*:}
  configure "${language%:*}" "$suffix" ''
  expect_status 0
  plugins=$(sed -n 's/^-- Plugins: //p' <<<"$stdout")
  [[ $plugins == "$tree"/* && -f $plugins/heddle-shm.so ]] || fail "heddle_PLUGIN_DIR is not the plugins' folder"
  run cmake --build "$suffix"
  expect_status 0
  expect_delivery "$suffix/consumer" "$tree"
done

for wanted in "$major" "$major.$minor" "$3;EXACT" "0...$3" "0...<$((major + 1))"; do
  configure CXX cpp "$wanted"
  expect_status 0
done
for wanted in "$major.$((minor + 1))" "$((major + 1))" "0...<$3"; do
  configure CXX cpp "$wanted"
  expect_status 1
  expect_contains "$stderr" "version: $3"
done
