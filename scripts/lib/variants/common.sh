# shellcheck shell=bash disable=SC2034
# What the variants share. Each is a script whose second line describes it, and whose arguments choose its tests.
set -euo pipefail
# shellcheck source=scripts/lib/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/../setup.sh"
# shellcheck source=scripts/lib/testing.sh
source "$root/scripts/lib/testing.sh"

# A skipped test is a failure.
export CI=true
strict_options=(-Dwerror=true -Dwrap_mode=nofallback -Ddebug=false)
all_features=(-Dverbs=enabled -Dofi=enabled -Dpmix=enabled -Dpcap=enabled)

die() {
  say "FAILED: $1"
  exit 1
}

# check_compiler NAME CC CXX OPTIMIZATION [MESON_TEST_ARG...]: builds everything, and tries each provider.
check_compiler() {
  build=$root/build-$1
  CC=$2 CXX=$3 configure "${strict_options[@]}" "${all_features[@]}" -Doptimization="$4"
  shift 4
  compile
  (($# > 0)) || set -- --suite unit --suite install --suite baselines
  run_tests "$@"
}
