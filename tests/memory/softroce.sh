#!/usr/bin/env bash
# The memory tests on the kernel's RDMA stack, where pages are really pinned. Runs in the Soft-RoCE guest.
#
# Usage: softroce.sh MEMORY_TEST PROVIDER
set -euo pipefail
program=$1
export HEDDLE_PROVIDER=$2

[[ -e /softroce-started ]] || {
  echo "This changes the system's settings, so run it through scripts/softroce-vm."
  exit 1
}
echo 2 >/proc/sys/vm/nr_hugepages

"$program" --source-file-exclude='*paging.cpp,*limits.cpp'
# Apart, because ofi:verbs cannot be opened in a child whose parent has used it.
"$program" --source-file='*limits.cpp'
# Without decay, jemalloc gives pages back inside each free.
HEDDLE_TEST_JEMALLOC=1 LD_PRELOAD=libjemalloc.so.2 MALLOC_CONF=dirty_decay_ms:0,muzzy_decay_ms:0 "$program" --test-case='M2*'
