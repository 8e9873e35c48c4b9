add_executable(medley_with_head_average head_average.cpp)
target_link_libraries(medley_with_head_average PRIVATE medley::medley)
target_precompile_headers(medley_with_head_average REUSE_FROM medley)

find_package(PNG REQUIRED)
add_executable(medley_gallery gallery.cpp)
target_link_libraries(medley_gallery PRIVATE medley_base PNG::PNG)
