#!/usr/bin/env bash
# Runs the conformance suite on the unruly provider once for each word, with delays and full queues besides. It wraps
# ofi:tcp, or verbs on the software NIC where only that has the capability. CI takes them away together instead.
#
# Usage: each-capability.sh BUILD_FOLDER [WORD...]     With no word, all of them. HEDDLE_TEST_SEED is passed on.
set -euo pipefail
build=$(readlink -f "${1:?usage: each-capability.sh BUILD_FOLDER [WORD...]}")
shift

over_tcp=(no-one-sided no-abort no-cheap-registration no-tail no-ring no-wait register-local
  least-limits)
over_verbs=(no-send-after-write no-sender-free no-target-free no-revoke no-on-demand no-atomics no-inject no-inject-write
  no-flush no-shared-registrations)
(($# > 0)) || set -- "${over_tcp[@]}" "${over_verbs[@]}"

failed=()
for word; do
  rig=(env HEDDLE_PROVIDER=unruly:tcp)
  if [[ " ${over_verbs[*]} " == *" $word "* ]]; then
    paging=none
    [[ $word != no-on-demand ]] || paging=full
    rig=(env HEDDLE_PROVIDER=unruly "HEDDLE_TEST_INNER=$build/providers/verbs/heddle-verbs.so"
      "$build/apps/softnic/heddle-softnic" "--odp=$paging" --)
  fi
  HEDDLE_PLUGIN_PATH=$build/tests/faults HEDDLE_TEST_UNRULY=delay,full,$word \
    "${rig[@]}" "$build/tests/conformance/conformance" || failed+=("$word")
done
echo "$(($# - ${#failed[@]})) passed, ${#failed[@]} failed${failed[*]:+: ${failed[*]}}"
((${#failed[@]} == 0))
