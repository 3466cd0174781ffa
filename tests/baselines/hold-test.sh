#!/usr/bin/env bash
# A baseline tells growth from a break, and an update records only the former unasked.
# shellcheck source=tests/rigs/expect.sh
source "$(dirname "$0")/../rigs/expect.sh"
hold=$(dirname "$0")/hold.sh
frozen='table has 16 bytes
table.size at 0: size_t
table.abi at 8: uint32_t
work has 8 bytes
work.data at 0: void*
FLAG = 1'

# after SED_SCRIPT VERDICT: "same", "only adds" or "breaks".
after() {
  echo "$frozen" >"$scratch/baseline"
  sed "$1" <<<"$frozen" >"$scratch/today"
  run "$hold" check "$scratch/baseline" cat "$scratch/today"
  [[ $2 != same ]] || { expect_status 0 && return; }
  expect_status 1
  expect_contains "$stdout" "That $2"
  run "$hold" update "$scratch/baseline" cat "$scratch/today"
  if [[ $2 == breaks ]]; then
    expect_status 1
    expect_equal "$(<"$scratch/baseline")" "$frozen"
    ACCEPT_BREAKS=1 run "$hold" update "$scratch/baseline" cat "$scratch/today"
  fi
  expect_status 0
  expect_equal "$(<"$scratch/baseline")" "$(<"$scratch/today")"
}

unset ACCEPT_BREAKS
after '/FLAG/d; 1i FLAG = 1' same
after '1i extension has 16 bytes\nextension.size at 0: size_t\nNAME = "steering"' 'only adds'
after 's/has 16/has 24/; 3a table.more at 16: void*' 'only adds'
after '3a table.more at 12: uint32_t' breaks
after 's/has 8/has 16/; 5a work.more at 8: void*' breaks
after 's/has 16/has 12/' breaks
after 's/uint32_t/int/' breaks
after 's/= 1/= 2/' breaks
after 'd' breaks

run "$hold" check "$scratch/baseline" sh -c "cat '$scratch/baseline'; exit 3"
expect_status 3
