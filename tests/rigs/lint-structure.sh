#!/usr/bin/env bash
# The linter's checks of structure pass a good tree, and name each fault of a bad one.
# shellcheck source=tests/rigs/expect.sh
source "$(dirname "$0")/expect.sh"
checks=$(readlink -f "$(dirname "$0")/../../scripts/lib")
cd "$scratch"

# write FILE LINE...
write() {
  mkdir -p "$(dirname "$1")"
  printf '%s\n' "${@:2}" >"$1"
}

write src/base/log.hpp '#include <memory>' '#include <sys/socket.h>' '#include "heddle/worker.hpp"' '// #include "c/c.hpp"'
write src/worker/engine.cpp '#include "engine.hpp"' '#include "worker/engine.hpp"' '#include "base/log.hpp"'
run "$checks/check-layers" src
expect_status 0

for include in '"worker/engine.hpp"' '<worker/engine.hpp>' '"../worker/engine.hpp"'; do
  write src/link/lane.hpp '#pragma once' "#include $include"
  run "$checks/check-layers" src
  expect_status 1
  expect_equal "$stdout" "src/link/lane.hpp:2: link/ may not include worker/, which is above it"
done
rm -r src/link

write src/rpc/server.cpp '#include "heddle/worker.hpp"' '#include "rpc/server.hpp"' '#include "base/log.hpp"'
run "$checks/check-layers" src
expect_status 1
expect_equal "$stdout" "src/rpc/server.cpp:3: rpc/ may not include base/, which is private to the core"
rm -r src/rpc

for stray in src/misc/tools.hpp src/tools.hpp; do
  write "$stray" '#pragma once'
  run "$checks/check-layers" src
  expect_status 1
  expect_contains "$stdout" "$stray: is in none of the folders"
  rm "$stray"
done

private=('namespace {' 'struct Helper { void help(); void rest() {} };' '}' 'void Helper::help() {}')
write code/pipe.hpp 'namespace a {' 'namespace io { void get(); void put(); }' 'class Pipe { void size() {} };' '}'
write code/pipe.cpp 'namespace a {' "${private[@]}" 'Pipe::Pipe() {}' 'void Pipe::read() {}' 'void io::get() {}' '}'
write code/user.cpp 'namespace a {' "${private[@]}" 'void use() { Pipe::create(); }' 'void io::put() {}' '}'
write code/other.cpp 'namespace a::b {' 'void Pipe::read() {}' '}'
write code/pipe_absent.cpp 'namespace a {' 'void Pipe::read() {}' '}'
write code/special.cpp 'template <>' 'void a::Pipe::take(const Job& job) const {}'
for program in client server; do write "code/$program.cpp" 'int main() { auto run = [] { return 0; }; }'; done
run "$checks/check-classes" code
expect_status 0

for member in 'Pipe::~Pipe() {}' $'std::vector<int>\nPipe::write(int) const noexcept try {\n} catch (...) {\n}'; do
  write code/writing.cpp 'namespace a {' "$member" '}'
  run "$checks/check-classes" code
  expect_status 1
  expect_contains "$stdout" "a::Pipe is spread over"
  expect_contains "$stdout" code/pipe.cpp
  expect_contains "$stdout" code/writing.cpp
done
