#!/usr/bin/env bash
# A rig that cannot start is a skip with a reason, but a failure in CI.
# shellcheck source=tests/rigs/expect.sh
source "$(dirname "$0")/expect.sh"
softroce_vm=$1

run "$softroce_vm"
expect_status 2
expect_contains "$stderr" "usage:"

SOFTROCE_VM_SECONDS=soon run "$softroce_vm" true
expect_status 2
expect_contains "$stderr" "not 'soon'"

touch "$scratch/not a folder"
export XDG_CACHE_HOME="$scratch/not a folder"

CI='' run "$softroce_vm" true
expect_status 77
expect_contains "$stdout" "SKIP: Soft-RoCE: "
reason=${stdout#SKIP: Soft-RoCE: }

CI=true run "$softroce_vm" true
expect_status 1
expect_equal "$stdout" ""
expect_contains "$stderr" "$reason"
