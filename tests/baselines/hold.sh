#!/usr/bin/env bash
# Holds what a command prints against a baseline. `check` fails on any difference. `update` records additions, but
# refuses a break unless ACCEPT_BREAKS=1 is set.
#
# Usage: hold.sh check|update BASELINE COMMAND...
set -euo pipefail
mode=$1
baseline=$2

facts=$("${@:3}")
[[ $mode == check || -e $baseline ]] || touch "$baseline"
differences=$(awk -f "$(dirname "$0")/judge.awk" "$baseline" - <<<"$facts")
[[ -n $differences ]] || exit 0

printf '%s\n' "$baseline differs:" "$differences" | c++filt
if [[ $differences == *BREAK* && ($mode == check || ${ACCEPT_BREAKS:-} != 1) ]]; then
  echo "That breaks what is frozen. Undo it, or see docs/compatibility.md."
  exit 1
elif [[ $mode == check ]]; then
  echo "That only adds. Record it with: ninja -C build update-baselines"
  exit 1
fi
echo "$facts" >"$baseline"
