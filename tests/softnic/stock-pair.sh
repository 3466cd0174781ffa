#!/bin/bash
# Runs a stock program's server and client against each other on the software NIC.
# Usage: stock-pair.sh LAUNCHER DOORBELLS PROGRAM [ARGUMENT...]
set -euo pipefail

skip() {
  echo "SKIP: $1"
  [[ ${CI:-} == true ]] && exit 1
  exit 77
}

run_pair() {
  local port=18515 server
  ip link set lo up
  timeout 50 "$@" -p $port &
  server=$!
  for _ in {1..200}; do
    [[ -n $(ss -Hltn "sport = :$port") ]] && break
    sleep 0.05
  done
  timeout 50 "$@" -p $port 127.0.0.1 || { kill "$server"; return 1; }
  wait "$server"
}

if [[ $1 == --inside ]]; then
  run_pair "${@:2}"
  exit
fi

launcher=$1 doorbells=$2
shift 2
PATH=$PATH:/usr/sbin:/sbin
for program in "$1" ip ss unshare; do
  command -v "$program" > /dev/null || skip "$program is not installed"
done
# These servers listen on every interface, so they run only where loopback is the only one.
isolate=(unshare --net)
"${isolate[@]}" true 2> /dev/null || isolate+=(--map-root-user)
"${isolate[@]}" true 2> /dev/null || skip "this user may not make a network namespace"

status=0
output=$("${isolate[@]}" "$launcher" --doorbells="$doorbells" -- "$0" --inside "$@" 2>&1) || status=$?
echo "$output"
# ibv_rc_pingpong -c reports wrong bytes in words only.
[[ $status == 0 && $output != *"invalid data"* ]]
