# One program fuzzes every parser that we wrote. A file NAME_target.cpp holds targets, and its "// sources:" comments
# name the files of src/ to compile with the sanitizers. All else comes from medley_base as it is.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  message(STATUS "The fuzzer needs Clang, and is left out")
  return()
endif()

file(GLOB targets CONFIGURE_DEPENDS *_target.cpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${targets})
set(sources)
foreach(file ${targets})
  file(READ ${file} text)
  string(REGEX MATCHALL "// sources:[^\n]*" lines "${text}")
  string(REGEX MATCHALL "[a-z_/]+\\.cpp" named "${lines}")
  list(APPEND sources ${named})
  string(REGEX MATCHALL "const Target [A-Za-z]+[{(][ \n]*\"[a-z_]+\"" declarations "${text}")
  foreach(declaration ${declarations})
    string(REGEX REPLACE ".*\"(.+)\"" "\\1" name "${declaration}")
    add_test(NAME Fuzz.${name} COMMAND medley_fuzz ${name})
    set_tests_properties(Fuzz.${name} PROPERTIES TIMEOUT 1800)
  endforeach()
endforeach()
list(REMOVE_DUPLICATES sources)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/src/)

add_executable(medley_fuzz main.cpp ${targets} ${sources})
target_include_directories(medley_fuzz PRIVATE ..)
target_link_libraries(medley_fuzz PRIVATE medley_base hwy::hwy)
target_compile_definitions(medley_fuzz PRIVATE _GLIBCXX_ASSERTIONS)
target_compile_options(medley_fuzz PRIVATE -O0 -gline-tables-only -fsanitize=fuzzer,address,undefined
                       -fno-sanitize-recover=all)
# The library holds the same files without the sanitizers, in groups with others that are needed. Ours come first.
target_link_options(medley_fuzz PRIVATE -fsanitize=fuzzer,address,undefined LINKER:--allow-multiple-definition)
target_precompile_headers(medley_fuzz PRIVATE <fmt/format.h> <fmt/ranges.h> <nlohmann/json.hpp> <filesystem>)
