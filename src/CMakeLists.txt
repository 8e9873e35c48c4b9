# Every source file in the named layers, which are folders.
function(layer_sources result)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# The layers that need no libtorch.
layer_sources(base_sources core image data graph kernels transport report)
add_library(medley_base STATIC ${base_sources})
target_compile_features(medley_base PUBLIC cxx_std_20)
target_include_directories(medley_base PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
# Three paths are enough: AVX-512, AVX2, and the baseline of the architecture.
set(unused_targets HWY_AVX10_2 HWY_AVX3_SPR HWY_AVX3_ZEN4 HWY_AVX3_DL HWY_SSE4 HWY_SSSE3 HWY_ALL_SVE)
list(JOIN unused_targets | unused_targets)
target_compile_definitions(medley_base PUBLIC "HWY_DISABLED_TARGETS=(${unused_targets})")
set_source_files_properties(kernels/product.cpp PROPERTIES COMPILE_DEFINITIONS "MEDLEY_UNUSED_TARGETS=(${unused_targets})")
target_link_libraries(medley_base
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE CURL::libcurl LibArchive::LibArchive OpenSSL::Crypto PNG::PNG ZLIB::ZLIB hwy::hwy tomlplusplus::tomlplusplus
          libjpeg-turbo::jpeg libjpeg-turbo::turbojpeg ${ICU_LIBRARY})
target_precompile_headers(medley_base PRIVATE <fmt/format.h> <fmt/ranges.h> <nlohmann/json.hpp> <filesystem>)

layer_sources(sources model train generators methods methods/commons privacy runtime export sites audit cli)
add_library(medley STATIC ${sources})
add_library(medley::medley ALIAS medley)
target_include_directories(medley PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_include_directories(medley SYSTEM PUBLIC $<BUILD_INTERFACE:${TORCH_INCLUDE_DIR}>)
set_source_files_properties(runtime/version.cpp PROPERTIES COMPILE_DEFINITIONS MEDLEY_VERSION="${PROJECT_VERSION}")
target_link_libraries(medley
  PUBLIC medley_base ${TORCH_CPU_LIBRARY} ${C10_LIBRARY}
  PRIVATE CLI11::CLI11 ${SODIUM_LIBRARY})
target_precompile_headers(medley PRIVATE <ATen/core/Tensor.h> <ATen/TensorOperators.h> <fmt/format.h> <fmt/ranges.h>
                          <nlohmann/json.hpp> <filesystem>)
# These layers only direct the kernels and libtorch, and compile much sooner this way.
target_compile_options(medley PRIVATE -O1)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # Lets ccache reuse what was built on the precompiled header.
  target_compile_options(medley_base PUBLIC "$<BUILD_INTERFACE:SHELL:-Xclang -fno-pch-timestamp>")
endif()

add_executable(medley_program main.cpp)
set_target_properties(medley_program PROPERTIES OUTPUT_NAME medley)
target_link_libraries(medley_program PRIVATE medley)
target_precompile_headers(medley_program REUSE_FROM medley)
target_compile_options(medley_program PRIVATE -O1)
