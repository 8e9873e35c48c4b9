# What real sites need: gRPC, behind src/transport/pipe.h.
option(MEDLEY_GRPC "Build with gRPC, which `medley serve` and `medley join` need" ON)

if(NOT MEDLEY_GRPC)
  target_sources(medley_base PRIVATE ${PROJECT_SOURCE_DIR}/src/transport/grpc/absent.cpp)
  return()
endif()

target_sources(medley_base PRIVATE ${PROJECT_SOURCE_DIR}/src/transport/grpc/pipe.cpp)
# gRPC's package file asks for the development files of Protobuf and much else that medley does not use.
foreach(name grpc++ grpc gpr absl_log_globals absl_log_internal_check_op absl_log_internal_message
        absl_log_internal_nullguard absl_status absl_statusor absl_synchronization)
  string(MAKE_C_IDENTIFIER "MEDLEY_${name}_LIBRARY" library)
  find_library(${library} ${name} REQUIRED)
  target_link_libraries(medley_base PRIVATE ${${library}})
endforeach()

if(MEDLEY_TESTS)
  add_executable(medley_many_sites EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/many_sites.cpp)
  target_link_libraries(medley_many_sites PRIVATE medley)
  target_precompile_headers(medley_many_sites REUSE_FROM medley)
  target_compile_options(medley_many_sites PRIVATE -O1)
endif()
