#!/bin/bash
# Runs the tests of limits and faults on their hosts, and offers the launcher bad descriptions.
# Usage: hosts.sh LAUNCHER TESTS
set -euo pipefail
launcher=$1 tests=$2
hosts=$(dirname "$0")/hosts
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
failed=0

# The output must match the pattern.
expect() {
  local wanted=$1 pattern=$2 status=0 output
  output=$("$launcher" "${@:3}" 2>&1) || status=$?
  if [[ $status != "$wanted" || $output != *$pattern* ]]; then
    echo "FAIL: wanted status $wanted and '$pattern', got $status and: $output"
    failed=1
  fi
}

# doctest also succeeds when its filter matches nothing.
passed='assertions: *[1-9]* passed*SUCCESS'
expect 0 "$passed" --host "$hosts/limits.toml" -- "$tests" --test-suite=limits
expect 0 "grudging refuses*lossy loses every packet*flapping has its port down*dying has failed*$passed" \
  --host "$hosts/faults.toml" -- "$tests" --test-suite=faults
expect 0 "$passed" --host "$hosts/control.toml" -- "$tests" --test-suite=control
expect 0 "PORT_DOWN*PORT_ACTIVE" -- sh -ec "for fault in port_down restore; do '$launcher' --set mlx5_0 \$fault; ibv_devinfo; done"
expect 2 "no device 'mlx5_1'; this host has mlx5_0" -- "$launcher" --set mlx5_1 restore
expect 2 "'fire' is none of port_down" -- "$launcher" --set mlx5_0 fire
expect 2 "--set takes a device and a fault" -- "$launcher" --set mlx5_0
expect 2 "does not run under heddle-softnic" --set mlx5_0 restore
expect 1 "cannot reach the software NIC at $work/absent" -- env SOFTNIC_FABRIC="$work/absent" "$launcher" --set mlx5_0 restore
expect 0 SUPPORT_ATOMIC --odp=atomic --host "$hosts/limits.toml" -- ibv_devinfo -v -d narrow

excess() { expect 1 "violation*$2*$passed" --host "$hosts/limits.toml" -- "$tests" --test-suite=excess --test-case="$1"; }
excess segments "7 data segments, and modest takes 6"
excess inline "1 bytes inline, and modest takes 0"
excess atomic "an atomic, and modest has none"
excess reads "max_dest_rd_atomic 9, outside 0 to 8"
excess mtu "path_mtu 4, outside 1 to 3"

# The words that follow the file's name, then its lines.
bad() {
  printf '%s\n' "${@:2}" > "$work/bad.toml"
  expect 2 "$work/bad.toml:$1" --host "$work/bad.toml" -- true
}
device='[[device]]' port='[[device.port]]' fault='[[device.fault]]'
bad "1: device is missing" ""
bad "2: not valid TOML" "$device" "name = modest"
bad "1: device must be written as" "[device]"
bad "1: devices is not a key here; the keys are device" "[[devices]]"
bad "2: device.mtu is not a key here; the keys are name, srq" "$device" "mtu = 1024"
bad "3: device.port.gids is not a key" "$device" "$port" "gids = []"
bad "3: device.port is one too many; the limit is 1" "$device" "$port" "$port"
bad "11: device is one too many; the limit is 10" "$device"{,,,,,,,,,,}
bad "2: device.name takes 1 to 63 letters*not 'a/b'" "$device" "name = 'a/b'"
bad "3: device.name 'mlx5_0' is taken" "$device" "$device" "name = 'mlx5_0'"
bad "2: device.srq takes true or false" "$device" "srq = 0"
bad "2: device.max_sge takes a whole number from 1 to 30, not 31" "$device" "max_sge = 31"
bad "2: device.max_reads takes a whole number from 0 to 16, not -1" "$device" "max_reads = -1"
bad "2: device.odp takes none*not 'wrote'" "$device" "odp = 'send,wrote'"
bad "3: device.port.mtu takes 256*not 1500" "$device" "$port" "mtu = 1500"
bad "3: device.port.bytes_per_second takes a whole number from 1000" "$device" "$port" "bytes_per_second = 0"
bad "3: device.port.bonded_ports is not a key here" "$device" "$port" "bonded_ports = 2"
bad "3: device.port.max_message takes a whole number" "$device" "$port" "max_message = '1M'"
bad "2: device.firmware takes three numbers*not '16.35'" "$device" "firmware = '16.35'"
bad "2: device.iommu takes one of none*not 'on'" "$device" "iommu = 'on'"
bad "3: device.port.gid needs link_layer" "$device" "$port" "gid = [{ index = 0, address = '::1' }]"
roce=("$device" "$port" "link_layer = 'ethernet'")
bad "4: device.port.gid.index is missing" "${roce[@]}" "gid = [{ address = '::1' }]"
bad "4: device.port.gid.address takes an IPv4*not 'node1'" "${roce[@]}" "gid = [{ index = 0, address = 'node1' }]"
bad "4: device.port.gid.index 0 is taken" "${roce[@]}" "gid = [{ index = 0, address = '::1' }, { index = 0 }]"
bad "3: device.port.ethernet_mtu is not a key here" "$device" "$port" "ethernet_mtu = 1500"
bad "4: device.port.ethernet_mtu takes a whole number from 68 to 9978" "${roce[@]}" "ethernet_mtu = 9979"
bad "2: device.pci takes 1 to 8 addresses*not '../..'" "$device" "pci = '../..'"
bad "3: device.pci '0000:00:01.0' is taken" "$device" "$device" "pci = '0000:00:01.0'"
bad "2: device.fault.after_wqes must be at least 1" "$device" "$fault" "kind = 'renumber'" "lid = 20"
bad "2: device.fault.kind is missing" "$device" "$fault"
bad "3: device.fault.kind takes one of refuse*not 'fire'" "$device" "$fault" "kind = 'fire'"
bad "2: device.fault.errno is missing" "$device" "$fault" "kind = 'refuse'" "resource = 'cq'"
bad "4: device.fault.nth is not a key here" "$device" "$fault" "kind = 'fatal'" "nth = 2"
bad " a host description may have at most 65536 bytes" "$(printf '%65536s' '')"
bad " a host description may have at most 8192 dots" "$(printf 'a.%.0s' {1..32000})a = 1"
expect 2 "cannot read $work/absent: No such file" --host "$work/absent" -- true
expect 2 "cannot read $work: Is a directory" --host "$work" -- true
exit $failed
