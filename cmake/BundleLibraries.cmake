# Run by CPack on the staged files. Makes the tarball relocatable: the program's libraries, except
# the C library's, are copied to lib/onmt with their licences. The .deb depends on packages instead.

if(NOT CPACK_GENERATOR STREQUAL "TGZ")
  return()
endif()

set(top ${CPACK_TEMPORARY_DIRECTORY})
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${top}/bin/onmt RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|util|resolv)\\.so")
foreach(library ${libraries})
  file(COPY ${library} DESTINATION ${top}/lib/onmt FOLLOW_SYMLINK_CHAIN)
  cmake_path(GET library FILENAME name)
  execute_process(COMMAND dpkg-query --search "*/${name}" OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  if(EXISTS /usr/share/doc/${package}/copyright)
    file(MAKE_DIRECTORY ${top}/share/doc/onmt/licences)
    file(COPY_FILE /usr/share/doc/${package}/copyright ${top}/share/doc/onmt/licences/${package})
  endif()
endforeach()
# Unlike a RUNPATH, an RPATH also serves the libraries' own dependencies.
execute_process(COMMAND patchelf --force-rpath --set-rpath "$ORIGIN/../lib/onmt" ${top}/bin/onmt
                COMMAND_ERROR_IS_FATAL ANY)
