# Installs the build, moves the prefix, builds examples/own-method against it, and runs both programs there.
# Takes SOURCE_DIR, BINARY_DIR, GENERATOR, COMPILER, FLAGS and DEPENDENCIES (the prefixes of the other libraries).
execute_process(COMMAND mktemp -d OUTPUT_VARIABLE scratch OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

function(fail)
  file(REMOVE_RECURSE ${scratch})
  message(FATAL_ERROR ${ARGN})
endfunction()

# expect(PATTERN COMMAND...): the command succeeds, and prints something that matches.
function(expect pattern)
  cmake_parse_arguments(PARSE_ARGV 1 "" "" "" "")
  execute_process(COMMAND ${_UNPARSED_ARGUMENTS} WORKING_DIRECTORY ${scratch} RESULT_VARIABLE status
                  OUTPUT_VARIABLE printed ERROR_VARIABLE printed)
  if(NOT status EQUAL 0 OR NOT printed MATCHES "${pattern}")
    fail("${ARGN}\nended with ${status}, and should print ${pattern}:\n${printed}")
  endif()
endfunction()

set(prefix "${scratch}/moved prefix")
expect(bin/medley ${CMAKE_COMMAND} --install ${BINARY_DIR} --prefix ${scratch}/first)
file(RENAME ${scratch}/first ${prefix})

file(GLOB package_files ${prefix}/*/cmake/medley/*)
foreach(file IN LISTS package_files)
  file(READ ${file} text)
  foreach(path IN LISTS SOURCE_DIR BINARY_DIR DEPENDENCIES)
    string(FIND "${text}" "${path}/" found)
    if(found GREATER_EQUAL 0)
      fail("${file} names ${path}")
    endif()
  endforeach()
endforeach()

expect("complete -F _medley medley" cat ${prefix}/share/bash-completion/completions/medley)
expect("^#compdef medley" cat ${prefix}/share/zsh/site-functions/_medley)
expect("complete -c 'medley'" cat ${prefix}/share/fish/vendor_completions.d/medley.fish)

set(demo ${prefix}/share/medley/examples/demo.toml --set rounds=1 --set data.limit=400 --set model.group=cnn4)
expect("commons after round 1" ${prefix}/bin/medley run ${demo})

list(JOIN DEPENDENCIES : search_path)
expect("Build files have been written"
       ${CMAKE_COMMAND} -E env "CMAKE_PREFIX_PATH=${prefix}:${search_path}"
       ${CMAKE_COMMAND} -S ${prefix}/share/medley/examples/own-method -B own -G ${GENERATOR}
       -DCMAKE_CXX_COMPILER=${COMPILER} "-DCMAKE_CXX_FLAGS=${FLAGS}")
expect(my-medley ${CMAKE_COMMAND} --build own)
expect("\nhead-average +1 +[0-9]" ${scratch}/own/my-medley compare ${demo} --methods head-average --out compared)
file(REMOVE_RECURSE ${scratch})
