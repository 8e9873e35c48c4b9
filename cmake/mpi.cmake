option(MEDLEY_MPI "Spread clients over the ranks of an MPI job" ON)

if(MEDLEY_MPI)
  # conda's compiler wrappers name a compiler that is not ours, so FindMPI cannot ask them.
  find_library(MPI_LIBRARY mpi REQUIRED)
  find_path(MPI_INCLUDE_DIR mpi.h REQUIRED)
  set(source ${PROJECT_SOURCE_DIR}/src/transport/mpi/world.cpp)
  target_link_libraries(medley_base PRIVATE ${MPI_LIBRARY})
  set_source_files_properties(${source} TARGET_DIRECTORY medley_base PROPERTIES COMPILE_OPTIONS -isystem${MPI_INCLUDE_DIR}
                              COMPILE_DEFINITIONS OMPI_SKIP_MPICXX)
else()
  set(source ${PROJECT_SOURCE_DIR}/src/transport/mpi/absent.cpp)
endif()
target_sources(medley_base PRIVATE ${source})
