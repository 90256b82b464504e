pkg_check_modules(HWY REQUIRED IMPORTED_TARGET GLOBAL libhwy)
onmt_library(backend_cpu USES backend LINKS PkgConfig::HWY Threads::Threads EXCLUDE ^simd/ HOT)

# The kernels in simd/ are compiled once for each instruction set, and factory.cpp picks one at run
# time. They form one unit, because reading Highway's headers takes longer than most of the files.
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src simd/*.cpp)
list(TRANSFORM kernels REPLACE "(.+)" "#include \"\\1\"\n")
list(JOIN kernels "" includes)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(instruction_sets SSSE3 AVX2 AVX3)
else()
  set(instruction_sets NEON)
  # Highway's functions ask for it, and are inlined only into callers that have it too, which
  # implicit constructors otherwise lack. No such instruction is used.
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/kernels_NEON.cpp
                              PROPERTIES COMPILE_OPTIONS -march=armv8-a+crypto)
endif()
foreach(name ${instruction_sets})
  set(unit ${CMAKE_CURRENT_BINARY_DIR}/kernels_${name}.cpp)
  file(CONFIGURE OUTPUT ${unit} CONTENT "#define ONMT_SIMD_TARGET HWY_${name}\n${includes}")
  target_sources(onmt_backend_cpu PRIVATE ${unit})
endforeach()
# Joining the loads of neighbouring fields makes them wait for the stores that set those fields.
target_compile_options(onmt_backend_cpu PRIVATE -fno-tree-slp-vectorize)

add_subdirectory(${PROJECT_SOURCE_DIR}/tools/cpu_benchmark ${PROJECT_BINARY_DIR}/tools/cpu_benchmark)
