#!/usr/bin/env bash
# The verbs tests on the kernel's RDMA stack. Runs in the Soft-RoCE guest.
#
# Usage: softroce.sh VERBS_TEST HEDDLE TRESPASS_TEST RAILS_TEST
set -euo pipefail
program=$1
PATH=$PATH:/usr/sbin:/sbin

[[ -e /softroce-started ]] || {
  echo "This adds network interfaces, so run it through scripts/softroce-vm."
  exit 1
}
"$program" --test-suite-exclude='softnic,unchecked,odp-*,host-*'
"$3"

# add_device NAME ADDRESS
add_device() {
  # Both ends are this host's, and it would drop a packet that comes from an address of its own.
  echo 1 >"/proc/sys/net/ipv4/conf/${1}0/accept_local"
  ip address add "$2/24" dev "${1}0"
  ip link set "${1}0" up
  rdma link add "$1" type rxe netdev "${1}0"
}

# Two devices on one wire, whose narrow end drops what is too long for it. Their ports get MTUs of 4096 and 1024.
ip link add wide0 mtu 9000 type veth peer name narrow0 mtu 1500
add_device wide 198.51.100.1
add_device narrow 198.51.100.2
"$program" --test-suite=host-mtus,host-links
HEDDLE_TEST_COMMAND=$(readlink -f "$2") "$(dirname "$0")/../apps/hosts-softroce.sh"
"$(dirname "$0")/softroce-rails.sh"
"$4" --source-file='*soft_roce.cpp'
