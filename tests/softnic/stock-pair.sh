#!/bin/bash
# Runs a stock program's server and client against each other on the software NIC.
# Usage: stock-pair.sh LAUNCHER DOORBELLS PROGRAM [ARGUMENT...]
set -euo pipefail
# shellcheck source=tests/softnic/skip.sh
source "$(dirname "$0")/skip.sh"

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
need "$1" ip ss unshare
# These servers listen on every interface, so they run only where loopback is the only one.
isolate=(unshare --net)
"${isolate[@]}" true 2> /dev/null || isolate+=(--map-root-user)
"${isolate[@]}" true 2> /dev/null || skip "this user may not make a network namespace"

status=0
output=$("${isolate[@]}" "$launcher" --doorbells="$doorbells" -- "$0" --inside "$@" 2>&1) || status=$?
echo "$output"
# ibv_rc_pingpong -c reports wrong bytes in words only.
[[ $status == 0 && $output != *"invalid data"* ]]
