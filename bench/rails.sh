#!/usr/bin/env bash
# Measures tcp over one and over two veth links, each limited by tbf, and the pause when either goes silent. It fails if
# two reach less than 1.8 times one, or a pause lasts a second. See docs/performance.md.
#
# Usage: bench/rails.sh BUILD [RATE]
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
if [[ -z ${is_isolated:-} ]]; then
  is_isolated=1 exec "$(dirname "$0")/../tests/faults/in-namespace.sh" "$0" "$@"
fi
heddle=${1:?the build folder}/apps/heddle/heddle
rate=${2:-2gbit}
export HEDDLE_PROVIDER=tcp HEDDLE_TCP_INTERFACES=r1,r2 HEDDLE_LOG_LEVEL=error

unshare --net sleep 600 &
far=$!
# shellcheck disable=SC2046
trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
for _ in {1..100}; do [[ $(readlink /proc/$far/ns/net) != "$(readlink /proc/self/ns/net)" ]] || sleep 0.05; done
at_far() { nsenter --net=/proc/$far/ns/net "$@"; }
at_both() { "$@" && at_far "$@"; }

for rail in 1 2; do
  ip link add name r$rail type veth peer name r$rail netns $far
  ip address add 10.$rail.0.1/24 dev r$rail
  at_far ip address add 10.$rail.0.2/24 dev r$rail
  at_both tc qdisc add dev r$rail root tbf rate "$rate" burst 256k latency 20ms
  at_both ip link set dev r$rail up
done
for rail in 1 2; do
  for _ in {1..100}; do ip link show dev r$rail | grep -q 'state UP' || sleep 0.05; done
done

# measure PORT TEST OPTION...: prints the client's CSV.
measure() {
  at_far "$heddle" "$2" -p "$1" -e >/dev/null 2>&1 &
  local server=$!
  for _ in {1..100}; do [[ -n $(at_far ss -Hltn "sport = :$1") ]] || sleep 0.05; done
  "$heddle" "$2" 10.1.0.2 -p "$1" -e --csv "${@:3}"
  wait $server
}
column() { awk -F , -v name="$1" 'NR == 1 { for (i = 1; i <= NF; ++i) if ($i == name) at = i } NR == 2 { print $at }'; }

status=0
port=18700
printf '%-6s %8s %12s %12s %6s\n' Op Size 'One, MB/s' 'Two, MB/s' Ratio
for run in send:1M send:200K send:8M put:1M get:1M; do
  options=(--op "${run%:*}" -s "${run#*:}" -t 8 -D 2 --verify)
  port=$((port + 2))
  one=$(measure $port bw "${options[@]}" --set rails.count=1 | column bytes_per_second)
  two=$(measure $((port + 1)) bw "${options[@]}" | column bytes_per_second)
  awk -v run="$run" -v one="$one" -v two="$two" 'BEGIN {
    split(run, part, ":")
    printf "%-6s %8s %12.0f %12.0f %6.2f\n", part[1], part[2], one / 1e6, two / 1e6, two / one
    exit two < 1.8 * one }' || status=1
done

for rail in 1 2; do
  (sleep 1 && at_both nft "table inet cut { chain in { type filter hook input priority 0; iifname r$rail drop; }; }") &
  pause=$(measure $((18800 + rail)) pingpong -s 1M -D 3 --verify | column latency_ns_max)
  at_both nft delete table inet cut
  # The figure is half of a round trip.
  awk -v rail=$rail -v pause="$pause" 'BEGIN {
    printf "The longest round trip, with r%d going silent: %.0f ms\n", rail, 2 * pause / 1e6
    exit 2 * pause >= 1e9 }' || status=1
done
exit $status
