softroce_vm = find_program(meson.project_source_root() / 'scripts/softroce-vm')

test('softroce-runs', find_program('softroce-runs.sh'), args: softroce_vm.full_path(), suite: ['rigs', 'softroce'], is_parallel: false, timeout: 300)
test('softroce-refuses', find_program('softroce-refuses.sh'), args: softroce_vm.full_path(), suite: 'rigs')
