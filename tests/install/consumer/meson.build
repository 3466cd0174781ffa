project('consumer', 'c', 'cpp', default_options: ['cpp_std=c++20'])

heddle = dependency('heddle')
executable('consumer-cpp', 'consumer.cpp', dependencies: heddle, install: true)
executable('consumer-c', 'consumer.c', dependencies: heddle, install: true)
