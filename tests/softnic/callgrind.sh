#!/bin/bash
# Polled doorbells work under callgrind. Usage: callgrind.sh LAUNCHER PLANTED
set -euo pipefail
# shellcheck source=tests/softnic/skip.sh
source "$(dirname "$0")/skip.sh"

need valgrind
"$1" --doorbells=poll -- valgrind --tool=callgrind --callgrind-out-file=/dev/null "$2" control
