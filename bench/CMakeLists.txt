add_executable(medley_peak peak.cpp)
target_include_directories(medley_peak PRIVATE .)
target_link_libraries(medley_peak PRIVATE medley_base hwy::hwy)

add_executable(medley_augmentation augmentation.cpp)
target_link_libraries(medley_augmentation PRIVATE medley)
target_precompile_headers(medley_augmentation REUSE_FROM medley)
target_compile_options(medley_augmentation PRIVATE -O1)

add_executable(medley_steps steps.cpp)
target_link_libraries(medley_steps PRIVATE medley)
target_precompile_headers(medley_steps REUSE_FROM medley)
target_compile_options(medley_steps PRIVATE -O1)

add_executable(medley_loading loading.cpp)
target_link_libraries(medley_loading PRIVATE medley_base)
