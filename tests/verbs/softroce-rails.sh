#!/usr/bin/env bash
# Cutting one of the guest's rails stops a stock program's traffic on that rail alone. Runs in the Soft-RoCE guest.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
port=18515

eventually() {
  for _ in {1..600}; do
    "$@" && return
    sleep 0.05
  done
  echo "FAIL: this never held: $*"
  exit 1
}

is_listening() { [[ -n $(ss -Hltn "sport = :$port") ]]; }
counter() { cat "/sys/class/infiniband/$1/ports/1/hw_counters/$2"; }
has_retried() { (($(counter "$1" completer_retry_err) >= $2)); }

# Sets `client` and `server`.
start_on_rail() {
  local options=(-p $((++port)) -e -n 2 -s 64)
  timeout 60 ibv_rc_pingpong -d "right$1" -g 3 "${options[@]}" &
  server=$!
  eventually is_listening
  timeout 60 ibv_rc_pingpong -d "left$1" -g 2 "${options[@]}" 127.0.0.1 &
  client=$!
}

run_on_rail() {
  local client server
  start_on_rail "$1"
  wait "$client"
  wait "$server"
}

"$SOFTROCE_RAILS" add
run_on_rail 0

"$SOFTROCE_RAILS" down 1
start_on_rail 1
if wait "$client"; then
  echo "FAIL: traffic crossed a rail that is down"
  exit 1
fi
kill "$server" 2>/dev/null || true
"$SOFTROCE_RAILS" restore 1

"$SOFTROCE_RAILS" drop 0
received=$(counter right0 rcvd_pkts) retries=$(counter left0 completer_retry_err)
start_on_rail 0
eventually has_retried left0 $((retries + 2))
run_on_rail 1
[[ $(counter right0 rcvd_pkts) == "$received" ]]
"$SOFTROCE_RAILS" restore 0
wait "$client"
wait "$server"
