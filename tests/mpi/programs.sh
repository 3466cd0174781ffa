#!/usr/bin/env bash
# Programs that know nothing of Heddle run over it on one host.
#
# Usage: programs.sh PROVIDER PATH
# shellcheck source=tests/mpi/common.sh
source "$(dirname "$0")/common.sh"
needs mpirun NPopenmpi fi_pingpong /usr/bin/python3

export HEDDLE_PROVIDER=$1
way="connected over $1 \\($2\\)"
launch=("${open_mpi[@]}" "${on_this_host[@]}")

run "${launch[@]}" -n 2 NPopenmpi -i -n 2 -u 1048576
expect_status 0
expect_contains "$stdout$stderr" '786433 bytes      2 times -->  Integrity check passed'
expect_lacks "$stdout$stderr" 'check failed'
expect_carried 2 "1 $way"

run "${launch[@]}" -n 3 /usr/bin/python3 -m mpi4py "$programs/features.py"
expect_status 0
expect_contains "$stdout" 'passed threads'
expect_carried 3 "2 $way"

# Without that option the launcher would end the survivor first.
run "${launch[@]}" --enable-recovery -n 2 /usr/bin/python3 "$programs/killed.py"
expect_equal "$stdout" $'the receive failed\nthe send failed'

# It exchanges addresses over a socket of its own.
is_listening() { [[ -n $(ss -Hltn 'sport = :47592') ]]; }
for mode in msg tagged; do
  pingpong=(fi_pingpong -p heddle -e rdm -m "$mode" -c -I 3 -S all)
  start server "${pingpong[@]}"
  eventually is_listening
  run timeout 100 "${pingpong[@]}" 127.0.0.1
  expect_status 0
  expect_carried 1 "1 $way"
  collect server "$started"
  expect_status 0
done
