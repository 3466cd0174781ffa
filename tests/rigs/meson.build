softroce_vm = find_program(meson.project_source_root() / 'scripts/softroce-vm')

test('softroce-runs', find_program('softroce-runs.sh'), args: softroce_vm.full_path(), suite: ['rigs', 'softroce'], is_parallel: false, timeout: 300)
test('softroce-refuses', find_program('softroce-refuses.sh'), args: softroce_vm.full_path(), suite: 'rigs')
test('test-script', find_program('test-script.sh'), suite: 'rigs', timeout: 120)
test('lint-structure', find_program('lint-structure.sh'), suite: 'rigs')
test('demo-script', find_program('demo-script.sh'), suite: 'rigs', timeout: 120)

# The tests of a provider whose library is missing must not vanish without a word.
foreach provider, library : {'verbs': [have_verbs, 'rdma-core'], 'ofi': [have_ofi, 'libfabric 1.17 or later']}
  if get_option(provider).auto() and not library[0]
    script = 'echo "SKIP: not built, since @0@ was not found"; [ "$CI" != true ] && exit 77'.format(library[1])
    test(provider + '-provider', find_program('sh'), args: ['-c', script], suite: 'rigs')
  endif
endforeach
