subdir('pingpong')
subdir('provider')
subdir('blockstore')
subdir('mpi')
