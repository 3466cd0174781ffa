# shellcheck shell=bash disable=SC2034
# What the tests of an installed Heddle share. They build with CC and CXX.
# shellcheck source=tests/rigs/expect.sh
source "$(dirname "$0")/../rigs/expect.sh"
root=$(realpath "$(dirname "$0")/../..")
consumer=$root/tests/install/consumer

# Meson points this at the build tree.
unset LD_LIBRARY_PATH
cd "$scratch" || exit

# install_and_move BUILD_FOLDER: sets `tree`, which is not where the files were installed.
install_and_move() {
  run meson install -C "$1" --no-rebuild --destdir "$scratch/staged"
  expect_status 0
  tree="$(pwd -P)/moved tree"
  mv staged "$tree"
}

# expect_delivery PROGRAM FOLDER [PROVIDER]: a consumer works, with the library and the plugin that lie under FOLDER.
expect_delivery() {
  local provider=${3:-shm} text="message $RANDOM" name
  run env HEDDLE_PROVIDER="$provider" LD_DEBUG=files "$1" "$text"
  expect_status 0
  expect_equal "$stdout" "$provider: $text"
  for name in 'libheddle\.so' "heddle-${provider%:*}\.so"; do
    expect_contains "$(realpath "$(sed -n "s/.*calling init: \(.*$name\)/\1/p" <<<"$stderr")")" "$2/"
  done

  # In C++, this error is an exception that crosses from the library.
  run env HEDDLE_PROVIDER=pigeon "$1" "$text"
  expect_status 3
  expect_contains "$stderr" 'unknown provider "pigeon"'
}

# build_with_pkg_config FOLDER: builds the consumers with the heddle.pc in FOLDER, and no other package in view.
build_with_pkg_config() {
  local flags libdir
  run env PKG_CONFIG_PATH='' PKG_CONFIG_LIBDIR="$1" pkg-config --cflags --libs heddle
  expect_status 0
  # shellcheck disable=SC2162 # pkg-config writes a backslash before each space in a path.
  read -a flags <<<"$stdout"
  libdir=$(dirname "$1")
  flags+=("-Wl,-rpath,$libdir" -Wall -Wextra -Wpedantic -Werror)
  # shellcheck disable=SC2086 # A compiler may have a launcher in front.
  run ${CXX:-c++} -std=c++20 -o consumer-cpp "$consumer/consumer.cpp" "${flags[@]}"
  expect_status 0
  # shellcheck disable=SC2086
  run ${CC:-cc} -std=c11 -o consumer-c "$consumer/consumer.c" "${flags[@]}"
  expect_status 0
}
