option(MEDLEY_UNITY "Compile the files of a folder several at a time, which halves the time of a first build" ON)

# Most of a file's time goes to the templates of the libraries, which the files of one group instantiate only once. So
# the files of a folder must not define one name twice, even in unnamed namespaces. A group is kept small enough that
# a change to one file is soon built.
function(compile_in_groups target)
  cmake_parse_arguments(PARSE_ARGV 1 "" "" BYTES "")
  if(NOT _BYTES)
    set(_BYTES 36000)
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${MEDLEY_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    # Highway includes a file of vector code again for each instruction set.
    file(STRINGS ${source} vector_code REGEX HWY_TARGET_INCLUDE)
    # Each method has a file, and its own `protocol`, `server` and options.
    if(vector_code OR source MATCHES "/src/methods/(baselines|fedre|gldp|rahfl)/")
      continue()
    endif()
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} folder)
    file(SIZE ${source} size)
    math(EXPR group "0${bytes_in_${folder}} / ${_BYTES}")
    math(EXPR bytes_in_${folder} "0${bytes_in_${folder}} + ${size}")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder}_${group})
  endforeach()
endfunction()
