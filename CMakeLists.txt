cmake_minimum_required(VERSION 3.25)
project(onmt VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Fast neural machine translation trainer")

option(ONMT_TESTS "Build the tests and the virtual GPU" ON)

include(cmake/Toolchain.cmake)
include(cmake/Modules.cmake)
include(cmake/Cuda.cmake)

# In dependency order: a module may use only those before it.
foreach(module base backend text documents data comm nn model checkpoint infer train serve cli)
  add_subdirectory(src/${module})
endforeach()

if(ONMT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
