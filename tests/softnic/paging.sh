#!/bin/bash
# Runs the paging tests on each kind of device, and checks what ibv_devinfo says of it.
# Usage: paging.sh LAUNCHER TESTS
set -euo pipefail
launcher=$1 tests=$2

check() {
  local option=$1 wanted=$2 cases=${3:-*} shown
  shown=$("$launcher" --odp="$option" -- ibv_devinfo -v |
    sed -n '/general_odp_caps/,/uc_odp_caps/p' | { grep -oE '\w*SUPPORT\w*' || true; } | xargs)
  if [[ $shown != "$wanted" ]]; then
    echo "FAIL: with --odp=$option, ibv_devinfo shows '$shown', not '$wanted'"
    exit 1
  fi
  "$launcher" --odp="$option" -- "$tests" --test-suite=paging --test-case="$cases"
}

# ibv_devinfo prints an empty mask as "NO SUPPORT".
check none "SUPPORT" "H4: a region on demand*"
check empty "ODP_SUPPORT SUPPORT"
check full "ODP_SUPPORT SUPPORT_SEND SUPPORT_RECV SUPPORT_WRITE SUPPORT_READ SUPPORT_ATOMIC SUPPORT_SRQ"
# Any two operations differ in one of these, so none can pass for another.
check send,recv,write "ODP_SUPPORT SUPPORT_SEND SUPPORT_RECV SUPPORT_WRITE"
check send,read,srq_recv "ODP_SUPPORT SUPPORT_SEND SUPPORT_READ SUPPORT_SRQ"
check recv,read,atomic "ODP_SUPPORT SUPPORT_RECV SUPPORT_READ SUPPORT_ATOMIC"
