#!/usr/bin/env bash
# Runs a command with the right to make network namespaces, or skips it where the host gives no such right.
#
# Usage: in-namespace.sh COMMAND [ARG...]
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

probe='ip link add name near type veth peer name far && nft add table inet probe'
# The second is for root, on a host without user namespaces.
for options in --map-root-user\ --net --net; do
  read -ra unshare <<<"unshare $options"
  if complaint=$("${unshare[@]}" sh -c "$probe" 2>&1); then exec "${unshare[@]}" "$@"; fi
  reason=${reason:-$complaint}
done
echo "SKIP: cannot use veth and nftables in a network namespace: ${reason//$'\n'/ }"
[[ ${CI:-} != true ]] || exit 1
exit 77
