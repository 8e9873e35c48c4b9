# A project of its own, which builds against an installed medley. docs/install.md has the commands.
cmake_minimum_required(VERSION 3.25)
project(in_memory LANGUAGES CXX)

find_package(medley 0.1 REQUIRED)

add_executable(compare-arrays compare_arrays.cpp)
target_link_libraries(compare-arrays PRIVATE medley::medley)
