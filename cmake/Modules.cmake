# onmt_library(NAME [USES modules...] [LINKS third-party targets...] [OPTIMIZE])
# Makes the static library onmt_NAME from the .cpp files of the current folder. Shared headers are
# found as "onmt/MODULE/x.h" and private ones as "MODULE/x.h". OPTIMIZE marks a hot module.
function(onmt_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "OPTIMIZE" "" "USES;LINKS")
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  list(TRANSFORM arg_USES PREPEND onmt_)
  add_library(onmt_${name} STATIC ${sources})
  target_include_directories(onmt_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include
                                          PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(onmt_${name} PUBLIC ${arg_USES} PRIVATE fmt::fmt ${arg_LINKS})
  if(arg_OPTIMIZE)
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
  add_executable(${name}_test ${arg_SOURCES})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/src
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
