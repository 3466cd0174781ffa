#!/usr/bin/env bash
# Opening a transport warns if /proc is missing, and only then. Usage: no-proc.sh OFI_TEST
# shellcheck source=tests/rigs/expect.sh
source "$(dirname "$0")/../rigs/expect.sh"

open_one=("$1" '--test-case=only what tcp can do is claimed')
warning='/proc is not mounted'

run "${open_one[@]}"
expect_status 0
expect_lacks "$stdout" "$warning"

isolate=(unshare --mount)
# Root needs no user namespace, which chroots and containers refuse.
"${isolate[@]}" true 2>/dev/null || isolate+=(--map-root-user)
if ! "${isolate[@]}" true 2>/dev/null; then
  echo "SKIP: this user may not make a mount namespace"
  [[ ${CI:-} != true ]] || exit 1
  exit 77
fi
# shellcheck disable=SC2016
run "${isolate[@]}" bash -c 'mount -t tmpfs none /proc && exec "$@"' - "${open_one[@]}"
expect_status 0
expect_contains "$stdout" "$warning"
