# Run by CPack on the staged files. Makes the tarball relocatable: the program moves to libexec/onmt
# behind a launcher, and its libraries are copied to lib/onmt with their licences. The .deb depends
# on packages instead.

if(NOT CPACK_GENERATOR STREQUAL "TGZ")
  return()
endif()

set(top ${CPACK_TEMPORARY_DIRECTORY})
set(program ${top}/libexec/onmt/onmt)
file(COPY ${top}/bin/ DESTINATION ${top}/libexec/onmt)
file(COPY_FILE ${CMAKE_CURRENT_LIST_DIR}/tarball-launcher.sh ${top}/bin/onmt)

file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${program} RESOLVED_DEPENDENCIES_VAR libraries)
# NVIDIA's libraries ask for these parts of glibc, which must match the rest of it.
set(libc ${libraries})
list(FILTER libc INCLUDE REGEX "/libc\\.so")
cmake_path(GET libc PARENT_PATH libc_folder)
foreach(name libdl.so.2 libpthread.so.0 librt.so.1 libutil.so.1 libresolv.so.2)
  list(APPEND libraries ${libc_folder}/${name})
endforeach()

file(MAKE_DIRECTORY ${top}/lib/onmt/glibc ${top}/share/doc/onmt/licences)
foreach(library ${libraries})
  cmake_path(GET library FILENAME name)
  set(copy ${top}/lib/onmt/${name})
  if(name MATCHES "^(ld-linux|lib(c|m|dl|pthread|rt|util|resolv)\\.so)")
    set(copy ${top}/lib/onmt/glibc/${name})
  endif()
  file(COPY_FILE ${library} ${copy})
  list(APPEND patterns "*/${name}")
endforeach()
execute_process(COMMAND dpkg-query --search ${patterns} OUTPUT_VARIABLE owners ERROR_QUIET)
string(REGEX REPLACE ":[^\n]*\n" ";" packages "${owners}")
foreach(package ${packages})
  if(EXISTS /usr/share/doc/${package}/copyright)
    file(COPY_FILE /usr/share/doc/${package}/copyright ${top}/share/doc/onmt/licences/${package})
  endif()
endforeach()
# Unlike a RUNPATH, an RPATH also serves the libraries' own dependencies.
execute_process(COMMAND patchelf --force-rpath --set-rpath "$ORIGIN/../../lib/onmt" ${program}
                COMMAND_ERROR_IS_FATAL ANY)
