#!/usr/bin/env bash
# The example provider builds against an installed Heddle alone, loads by its heddle.toml once that is named, and
# passes the conformance suite.
#
# Usage: provider.sh BUILD_FOLDER BINDIR LIBDIR
# shellcheck source=tests/rigs/expect.sh
source "$(dirname "$0")/../rigs/expect.sh"
project=$(realpath "$(dirname "$0")/../..")
build=$(realpath "$1")
heddle=$scratch/staged$2/heddle
conform=("$project/tests/conformance/run" --built "$build")

unset LD_LIBRARY_PATH
run meson install -C "$build" --no-rebuild --destdir "$scratch/staged"
expect_status 0
mkdir "$scratch/own"
cp "$project"/examples/provider/{Makefile,heddle.toml,seqpacket.c} "$scratch/own"
cd "$scratch/own"

PKG_CONFIG_PATH=$scratch/staged$3/pkgconfig run make CFLAGS='-O2 -Wall -Wextra -Wpedantic -Werror -H'
expect_status 0
# -H names each header that was read.
header=$(sed -n 's/^[.]* \(.*heddle.*\)/\1/p' <<<"$stderr")
[[ $(realpath "$header") == "$(realpath "$scratch")"/staged/*/heddle/provider.h ]] || fail "it read $header"
expect_lacks "$(readelf --dynamic heddle-seqpacket.so)" libheddle

# runs_on PROVIDER [OPTION...]
runs_on() {
  run "$heddle" pingpong --local -s 8,1M -n 20 --verify --json "${@:2}"
  expect_status 0
  expect_equal "$(jq -c '[.provider, .results[].verified]' <<<"$stdout")" "[\"$1\",true,true]"
}
# refused TEXT OPTION...
refused() {
  run "$heddle" pingpong --local "${@:2}"
  expect_status 2
  expect_contains "$stderr" "$1"
}

refused 'give the heddle command -c heddle.toml'
runs_on seqpacket -c heddle.toml
expect_equal "$(jq -r .details.message_size <<<"$stdout")" 65536
export HEDDLE_CONFIG=$PWD/heddle.toml
HEDDLE_PLUGIN_SEQPACKET_MESSAGE_SIZE=1K runs_on seqpacket
expect_equal "$(jq -r .details.message_size <<<"$stdout")" 1024
runs_on seqpacket -c /dev/null -P seqpacket --set plugin.path=.
expect_equal "$(jq -r .details.message_size <<<"$stdout")" 32768
# plugin.path hides none of the bundled plugins.
runs_on shm -P auto --set plugin.seqpaket.message_size=1K
expect_contains "$stderr" "plugin.seqpaket.message_size is ignored, since no heddle-seqpaket.so is found"
expect_lacks "$stderr" plugin.seqpacket
refused 'plugin.seqpacket.message_size cannot be "1M": expected a size' --set plugin.seqpacket.message_size=1M
refused 'The plugin seqpacket has plugin.seqpacket.message_size' --set plugin.seqpacket.size=1K
refused 'there is no heddle-seqpacket.so in /absent or' --set plugin.path=/absent

# The file finds its plugin from any folder.
cd "$scratch"
runs_on seqpacket
unset HEDDLE_CONFIG

run "${conform[@]}" own/heddle-seqpacket.so
expect_status 0
expect_contains "$stdout" "loading the plugin $scratch/own/heddle-seqpacket.so"
expect_contains "$stdout" "under test: seqpacket on unix"
expect_contains "$stdout" "PASSED: seqpacket"

# One that spoils one bit of long messages fails.
mkdir broken
sed '/HEDDLE_EVENT_MESSAGE/i if (length > 5000) buffer[5000] ^= 1;' own/seqpacket.c >broken/seqpacket.c
PKG_CONFIG_PATH=$scratch/staged$3/pkgconfig run make -C broken -f ../own/Makefile CFLAGS=
expect_status 0
run "${conform[@]}" broken/heddle-seqpacket.so --source-file='*sizes.cpp'
expect_status 1
expect_contains "$stdout" "wrong byte"
expect_contains "$stdout" "FAILED: seqpacket"

run "${conform[@]}" shm --list-test-cases
expect_contains "$stdout" "the provider under test"
expect_lacks "$stdout" PASSED

for arguments in auto shm,verbs absent/heddle-x.so 'shm --test-case=absent'; do
  read -ra words <<<"$arguments"
  run "${conform[@]}" "${words[@]}"
  expect_status 2
done
