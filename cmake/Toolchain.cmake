# Language level, warnings, and the build accelerators that are used when present.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

set(ONMT_OPTIMIZATION -O2 CACHE STRING "-O0 compiles faster, and still optimises the hot modules")
set(CMAKE_CXX_FLAGS_RELEASE "${ONMT_OPTIMIZATION} -DNDEBUG")
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>")

find_program(ONMT_CCACHE ccache)
if(ONMT_CCACHE)
  # Relative paths let several checkouts share one cache.
  set(launcher env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${ONMT_CCACHE})
  set(CMAKE_CXX_COMPILER_LAUNCHER ${launcher})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${launcher})
endif()

include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=mold ONMT_HAVE_MOLD)
if(ONMT_HAVE_MOLD)
  add_link_options(-fuse-ld=mold)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED)
