cmake_minimum_required(VERSION 3.16)
# One language at a time, since the package must also serve a project that knows no C++.
project(consumer LANGUAGES ${LANGUAGE})

find_package(heddle ${WANTED_VERSION} REQUIRED)
message(STATUS "Plugins: ${heddle_PLUGIN_DIR}")

add_executable(consumer ${SOURCE})
target_link_libraries(consumer PRIVATE heddle::heddle)
