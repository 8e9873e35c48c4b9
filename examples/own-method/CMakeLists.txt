# A project of its own, which builds against an installed medley. docs/install.md has the commands.
cmake_minimum_required(VERSION 3.25)
project(own_method LANGUAGES CXX)

find_package(medley 0.1 REQUIRED)

add_executable(my-medley head_average.cpp)
target_link_libraries(my-medley PRIVATE medley::medley)
