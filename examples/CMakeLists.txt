add_executable(medley_with_head_average own-method/head_average.cpp)
target_link_libraries(medley_with_head_average PRIVATE medley::medley)
target_precompile_headers(medley_with_head_average REUSE_FROM medley)
target_compile_options(medley_with_head_average PRIVATE -O1)

add_executable(medley_compare_arrays in-memory/compare_arrays.cpp)
target_link_libraries(medley_compare_arrays PRIVATE medley::medley)
target_precompile_headers(medley_compare_arrays REUSE_FROM medley)
target_compile_options(medley_compare_arrays PRIVATE -O1)
add_test(NAME Examples.AComparisonRunsOnArraysInMemory
         COMMAND sh -c "out=$(mktemp -d) && \"$0\" $out; status=$?; rm -r $out; exit $status" $<TARGET_FILE:medley_compare_arrays>)

add_executable(medley_gallery gallery.cpp)
target_link_libraries(medley_gallery PRIVATE medley_base)

# The same method again, as a project of its own against an installed medley.
if(MEDLEY_INSTALL)
  add_test(NAME Install.AMovedPrefixRunsTheDemoAndBuildsAMethodOfOnesOwn
           COMMAND ${CMAKE_COMMAND} -DSOURCE_DIR=${PROJECT_SOURCE_DIR} -DBINARY_DIR=${PROJECT_BINARY_DIR}
                   -DGENERATOR=${CMAKE_GENERATOR} -DCOMPILER=${CMAKE_CXX_COMPILER} -DFLAGS=${CMAKE_CXX_FLAGS}
                   "-DDEPENDENCIES=${CMAKE_PREFIX_PATH}" -P ${PROJECT_SOURCE_DIR}/tests/install.cmake)
endif()
