#!/usr/bin/env bash
# The HPC Challenge suite with default settings on two hosts, which network namespaces stand for.
# shellcheck source=tests/mpi/common.sh
source "$(dirname "$0")/common.sh"
needs mpirun hpcc

start host unshare --net --uts sleep 300
is_apart() { [[ $(readlink "/proc/$started/ns/uts") != "$(readlink /proc/$$/ns/uts)" ]]; }
eventually is_apart
there=(nsenter --net --uts --target "$started")
"${there[@]}" hostname far
ip link add name wire type veth peer name wire netns "$started"
printf '%s\n' 'address add 192.0.2.1/24 dev wire' 'link set wire up' | ip -batch -
printf '%s\n' 'address add 192.0.2.2/24 dev wire' 'link set wire up' 'link set lo up' | "${there[@]}" ip -batch -
has_link() { [[ $("$@" ip link show wire) == *'state UP'* ]]; }
eventually has_link
eventually has_link "${there[@]}"

# In the place of ssh.
printf '%s\n' '#!/bin/sh' shift "exec ${there[*]} sh -c \"\$*\"" >enter
chmod +x enter
export FI_HEDDLE_IFACE=wire
launch=("${open_mpi[@]}" --host "192.0.2.1:2,192.0.2.2:2" --mca plm_rsh_agent "$PWD/enter")

run_hpcc "${launch[@]}"
expect_carried 4 '1 connected over shm \(rings\); 2 connected over tcp \([a-z]+\)'

# Data is encrypted on request.
HEDDLE_SECURITY_ENCRYPT=true run "${launch[@]}" --map-by node -n 2 NPopenmpi -i -n 2 -u 100000
expect_status 0
expect_carried 2 '1 connected over tcp \([a-z]+, encrypted\)'
