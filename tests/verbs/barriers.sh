#!/usr/bin/env bash
# Finds each of the mlx5 path's barriers in the disassembly of the plugin.
#
# Usage: barriers.sh PLUGIN        OBJDUMP and OBJCOPY name the tools for another processor.
set -euo pipefail

plugin=${1:?usage: barriers.sh PLUGIN}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Name, then the instruction on x86-64 and on aarch64. "-" is a barrier to the compiler alone, which has only a place.
required='order_wqe_before_record          -      dmb_oshst
          order_record_before_doorbell     sfence dsb_st
          flush_doorbell                   sfence dsb_st
          order_owner_before_entry         -      dmb_oshld
          order_entries_before_record      -      dmb_oshld
          order_slots_before_record        -      dmb_osh
          order_arm_record_before_doorbell sfence dsb_st
          flush_arm_doorbell               sfence dsb_st'

"${OBJDUMP:-objdump}" -d --no-show-raw-insn "$plugin" >"$scratch/code"
"${OBJCOPY:-objcopy}" --dump-section .heddle.barriers="$scratch/notes" "$plugin" "$scratch/copy"

# Prints "ADDRESS NAME" for each note: eight bytes of address, the lowest first, and a name that ends in a zero.
list_notes() {
  od -An -v -tu1 -w1 "$scratch/notes" | awk '
    at < 8 { address += $1 * 256 ^ at++; next }
    $1 != 0 { name = name sprintf("%c", $1); next }
    { printf "%x %s\n", address, name; at = address = 0; name = "" }'
}
list_notes >"$scratch/places"

status=0
while read -r name expected on_aarch64; do
  if grep -q 'file format.*aarch64' "$scratch/code"; then expected=$on_aarch64; fi
  count=0
  while read -r address _; do
    found=$(awk -v label="$address:" '$1 == label { print $2 (NF > 2 ? "_" $3 : ""); exit }' "$scratch/code")
    if [[ -z $found || ($expected != - && $found != "$expected") ]]; then
      echo "FAILED: $name at $address is '$found', not $expected"
      status=1
    fi
    count=$((count + 1))
  done < <(grep " $name\$" "$scratch/places")
  if ((count == 0)); then
    echo "FAILED: $name is missing"
    status=1
  fi
  echo "$name: $expected in $count places"
done <<<"$required"
exit "$status"
