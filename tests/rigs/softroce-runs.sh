#!/usr/bin/env bash
# The guest gets the command as it was given, offers what tests rely on, and hands back its output and status.
# shellcheck source=tests/rigs/expect.sh
source "$(dirname "$0")/expect.sh"
softroce_vm=$1

mkdir "$scratch/a folder"
cd "$scratch/a folder"
cat >probe <<'PROBE'
printf '<%s>' "$@" "$HEDDLE_PROBE" "${NOT_PASSED_ON:-}" "${PWD##*/}"
echo
echo "device: $(cat /sys/class/infiniband/rxe0/ports/1/state)"
echo "memlock: $(ulimit -l)"
echo "cpus: $(taskset -c 1 nproc) of $(nproc)"
[[ -t 1 ]] || echo "no terminal"
setpriv --reuid 65534 --regid 65534 --clear-groups bash -c \
  'mktemp >/dev/null && : <>/dev/infiniband/uverbs0 && echo "user: $UID"'
touch discarded && echo "writable"
echo "to stderr" >&2
sleep 1000 &
exit 42
PROBE

HEDDLE_PROBE=$'a "b"\n$c' NOT_PASSED_ON=1 run "$softroce_vm" bash probe 'two words' '' "'*"
if ((status == 77)); then
  echo "$stdout"
  exit 77
fi
expect_status 42
expect_equal "$stdout" "<two words><><'*><a \"b\"
\$c><><a folder>
device: 4: ACTIVE
memlock: unlimited
cpus: 1 of 2
no terminal
user: 65534
writable"
expect_contains "$stderr" "to stderr"
[[ ! -e discarded ]] || fail "the guest wrote to the host"

SOFTROCE_VM_SECONDS=1 run "$softroce_vm" sleep 1000
expect_status 124
expect_contains "$stderr" "stopped the guest after 1 s"
