#!/usr/bin/env bash
# A program builds and runs with what pkg-config says of an installed tree that has been moved.
#
# Usage: pkg-config.sh BUILD_FOLDER LIBDIR VERSION
# shellcheck source=tests/install/common.sh
source "$(dirname "$0")/common.sh"

install_and_move "$1"
export PKG_CONFIG_PATH=$tree$2/pkgconfig

run pkg-config --modversion heddle
expect_equal "$stdout" "$3"
run pkg-config --variable=plugindir heddle
[[ ${stdout//\\/}/heddle-shm.so -ef $tree$2/heddle/heddle-shm.so ]] || fail "plugindir is not the plugins' folder"

build_with_pkg_config "$PKG_CONFIG_PATH"
for program in ./consumer-*; do
  expect_delivery "$program" "$tree"
  run readelf --dynamic "$program"
  expect_contains "$stdout" "[libheddle.so.1]"
done
