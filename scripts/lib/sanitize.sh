# shellcheck shell=bash disable=SC2034,SC2154
# What `scripts/test --sanitize` changes: the build, the choice of tests, and what counts as a failure.

# use_sanitizer address|thread: sets `build`, and adds to `packages`, `options` and `selection`.
use_sanitizer() {
  build=$root/build-$1
  packages+=("${sanitizer_packages[@]}")
  export CC=clang-19 CXX=clang++-19
  # Compiling takes longer than the tests, so it is not optimised. GCC judges warnings.
  options+=(-Doptimization=0 -Ddebug=false -Db_lundef=false -Dwerror=false)
  # Each library is compiled as one here, so a precompiled header would be used only once.
  options+=(-Db_pch=false)
  selection+=(--timeout-multiplier 3)
  case $1 in
    address)
      options+=('-Db_sanitize=address,undefined' -Dfuzzers=true)
      # ASan is too slow in an emulated guest, and the rigs' own tests run none of our C++.
      selection+=(--no-suite softroce --no-suite rigs)
      ;;
    thread)
      options+=(-Db_sanitize=thread)
      # TSan cannot follow a child that starts a thread, if its parent had several. And its own mappings can take
      # the address that two threads race for.
      selection+=(--suite threads --test-args "'--test-case-exclude=a forked child*,an address that one thread maps*'")
      ;;
    *)
      say "--sanitize takes address or thread, not '$1'."
      exit 2
      ;;
  esac

  # Reports go to files, since many tests expect a process to fail, or never ask how it ended.
  findings=$build/findings
  local common="log_path='$findings/report'"
  export ASAN_OPTIONS=$common:detect_stack_use_after_return=1:verify_asan_link_order=0:malloc_context_size=12
  export LSAN_OPTIONS="suppressions='$root/tests/sanitizers/leaks.supp':print_suppressions=0"
  export UBSAN_OPTIONS=$common:print_stacktrace=1
  export TSAN_OPTIONS="$common:suppressions='$root/tests/sanitizers/races.supp':halt_on_error=1"
  # The sanitizers' own allocators do not read it.
  export MALLOC_PERTURB_=0
}
