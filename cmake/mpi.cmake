option(MEDLEY_MPI "Spread clients over the ranks of an MPI job" ON)

if(MEDLEY_MPI)
  # conda's compiler wrappers name a compiler that is not ours, so FindMPI cannot ask them.
  find_library(MPI_LIBRARY mpi REQUIRED)
  find_path(MPI_INCLUDE_DIR mpi.h REQUIRED)
  set(source ${PROJECT_SOURCE_DIR}/src/transport/mpi/world.cpp)
  # The program loads the library when it is launched as a rank, by its versioned name.
  file(REAL_PATH ${MPI_LIBRARY} mpi_file)
  cmake_path(GET mpi_file PARENT_PATH mpi_folder)
  cmake_path(GET mpi_file FILENAME mpi_name)
  string(REGEX MATCH "^[^.]+\\.so(\\.[0-9]+)?" mpi_name ${mpi_name})
  target_link_libraries(medley_base PRIVATE ${CMAKE_DL_LIBS})
  set_source_files_properties(${source} TARGET_DIRECTORY medley_base PROPERTIES COMPILE_OPTIONS -isystem${MPI_INCLUDE_DIR}
                              COMPILE_DEFINITIONS
                              "OMPI_SKIP_MPICXX;MEDLEY_MPI_NAME=\"${mpi_name}\";MEDLEY_MPI_FOLDER=\"${mpi_folder}\"")
else()
  set(source ${PROJECT_SOURCE_DIR}/src/transport/mpi/absent.cpp)
endif()
target_sources(medley_base PRIVATE ${source})
