# How modules and test programs are built.

option(ONMT_UNITY "Compile the sources of each folder as one unit" ON)

# onmt_units(VARIABLE files...)
# Sets VARIABLE to one generated source for each folder of `files`. Reading headers and
# instantiating their templates is most of the compiler's work, and a unit does that once. The
# includes are relative, so that checkouts in different places share ccache's entries.
function(onmt_units variable)
  set(units "")
  foreach(file ${ARGN})
    cmake_path(ABSOLUTE_PATH file)
    if(ONMT_UNITY)
      cmake_path(GET file PARENT_PATH folder)
      cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
      cmake_path(RELATIVE_PATH file BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
      string(REPLACE "/" "_" unit ${folder})
      string(APPEND text_${unit} "#include \"${file}\"\n")
      list(APPEND units ${unit})
    else()
      list(APPEND sources_out ${file})
    endif()
  endforeach()
  list(REMOVE_DUPLICATES units)
  foreach(unit ${units})
    file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/${variable}/${unit}.cpp
         CONTENT "${text_${unit}}")
    list(APPEND sources_out ${CMAKE_CURRENT_BINARY_DIR}/${variable}/${unit}.cpp)
  endforeach()
  set(${variable} ${sources_out} PARENT_SCOPE)
endfunction()

# onmt_library(NAME [USES modules...] [LINKS third-party targets...] [EXCLUDE regex] [HOT])
# Makes the static library onmt_NAME from the .cpp files in and below the current folder. Shared
# headers are found as "onmt/MODULE/x.h" and private ones as "MODULE/FOLDER/x.h". A HOT module is
# optimised whatever ONMT_OPTIMIZATION says.
function(onmt_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "HOT" "EXCLUDE" "USES;LINKS")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  if(arg_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX "${arg_EXCLUDE}")
  endif()
  onmt_units(units ${sources})
  list(TRANSFORM arg_USES PREPEND onmt_)
  add_library(onmt_${name} STATIC ${units})
  target_include_directories(onmt_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include
                                          PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR})
  target_link_libraries(onmt_${name} PUBLIC ${arg_USES} PRIVATE fmt::fmt ${arg_LINKS})
  if(arg_HOT)
    target_compile_options(onmt_${name} PRIVATE $<$<CONFIG:Release>:-O2>)
  endif()
endfunction()

# onmt_test(NAME [LINKS targets...] [SOURCES files...])
# Makes the GoogleTest program NAME_test, by default from the .cpp files of the current folder.
function(onmt_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LINKS;SOURCES")
  if(NOT arg_SOURCES)
    file(GLOB arg_SOURCES CONFIGURE_DEPENDS *.cpp)
  endif()
  onmt_units(${name}_units ${arg_SOURCES})
  add_executable(${name}_test ${${name}_units})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src
                                                  ${PROJECT_SOURCE_DIR}/tests)
  target_compile_options(${name}_test PRIVATE $<$<CONFIG:Release>:-O0>)
  target_link_libraries(${name}_test PRIVATE ${arg_LINKS} onmt_base fmt::fmt GTest::gmock_main)
  set_target_properties(${name}_test PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
  gtest_discover_tests(${name}_test TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST
                       DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

# Adds every subfolder of the current one that has a CMakeLists.txt.
function(onmt_add_subfolders)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list ${lists})
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()
