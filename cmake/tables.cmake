option(MEDLEY_ARROW "Read CSV, TSV and Parquet tables, with Apache Arrow" ON)
if(NOT MEDLEY_ARROW)
  return()
endif()

# As with libtorch, Arrow's package files ask for the development files of all that it links privately.
find_path(ARROW_INCLUDE_DIR arrow/csv/parser.h REQUIRED)
find_library(ARROW_LIBRARY arrow REQUIRED)
find_library(PARQUET_LIBRARY parquet REQUIRED)
target_link_libraries(medley_core PRIVATE ${PARQUET_LIBRARY} ${ARROW_LIBRARY})
set_source_files_properties(src/formats/tables/arrow.cpp TARGET_DIRECTORY medley_core PROPERTIES
  COMPILE_DEFINITIONS MEDLEY_ARROW COMPILE_OPTIONS "-isystem;${ARROW_INCLUDE_DIR}")
