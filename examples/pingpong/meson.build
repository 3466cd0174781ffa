pingpong_examples = [
  executable('pingpong', 'pingpong.cpp', dependencies: heddle_dep),
  executable('pingpong-c', 'pingpong.c', dependencies: heddle_dep),
]
