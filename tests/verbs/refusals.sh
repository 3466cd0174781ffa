#!/usr/bin/env bash
# Has the device refuse the first creation of a resource, then the second, and so on through all that the test makes.
#
# Usage: refusals.sh HEDDLE_SOFTNIC VERBS_TEST
set -euo pipefail
softnic=$1
program=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# sweep PATH HAS_SRQ RESOURCE
sweep() {
  local nth
  for nth in {1..40}; do
    cat >"$scratch/host.toml" <<END
[[device]]
name = "grudging"
srq = $2
fault = [{ kind = "refuse", resource = "$3", errno = "ENOSPC", nth = $nth }]
END
    HEDDLE_VERBS_PATH=$1 "$softnic" --host "$scratch/host.toml" -- "$program" --test-suite=host-refusals \
      &>"$scratch/log" || { cat "$scratch/log" && break; }
    if ! grep -q 'injected fault' "$scratch/log"; then
      ((nth > 1)) || break
      echo "$1, srq = $2: $((nth - 1)) refusals of $3"
      return
    fi
  done
  echo "FAILED: $1, srq = $2: $3 number $nth"
  exit 1
}

for resource in pd cq srq qp mr mw; do
  sweep mlx5 true "$resource"
  sweep generic true "$resource"
done
sweep generic false mr
