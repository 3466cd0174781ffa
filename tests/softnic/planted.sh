#!/bin/bash
# Each planted bug must fail the run, in the right words, although the program exits 0.
# Usage: planted.sh LAUNCHER DOORBELLS PLANTED
set -euo pipefail
launcher=$1 doorbells=$2 planted=$3

run() { "$launcher" --doorbells="$doorbells" -- "$planted" "$1" 2>&1; }

if ! output=$(run control) || [[ $output != finished ]]; then
  echo "FAIL control: $output"
  exit 1
fi

bugs=$("$planted" --list "$doorbells")
failed=0
while read -r name words; do
  status=0
  output=$(run "$name") || status=$?
  if [[ $status == 1 && $output == *finished* && $output == *"violation in process"*"$words"* ]]; then
    echo "caught $name"
  else
    echo "FAIL $name: wanted status 1 and '$words', got $status and: $output"
    failed=1
  fi
done <<< "$bugs"
exit $failed
