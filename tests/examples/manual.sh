#!/usr/bin/env bash
# Runs the script and the host description of docs/testing-a-service.md.
#
# Usage: manual.sh BLOCKSTORE SOFTNIC
# shellcheck source=tests/rigs/expect.sh
source "$(dirname "$0")/../rigs/expect.sh"

page=$(readlink -f "$(dirname "$0")/../../docs/testing-a-service.md")
PATH=$(dirname "$(readlink -f "$1")"):$(dirname "$(readlink -f "$2")"):$PATH
cd "$scratch"
block_of() { awk -v fence='```' -v kind="$1" '$0 == fence { on = 0 } on; $0 == fence kind { on = 1 }' "$page"; }
block_of sh >try.sh
block_of toml >cut.toml

run heddle-softnic -- sh try.sh
expect_status 0
expect_contains "$stdout" "verbs (emulated: timings mean nothing)"

rm address
run env HEDDLE_VERBS_ACK_TIMEOUT=10 heddle-softnic --host cut.toml -- sh try.sh
expect_status 1
[[ $stderr =~ blockstore:\ [^$'\n']*mlx5_0 ]] || fail "expected the client to name the device"
