# Finds the CUDA toolkit. Without one the build is CPU-only.

option(ONMT_CUDA "Build the CUDA back end when a toolkit is found" ON)
set(ONMT_WITH_CUDA OFF)
if(ONMT_CUDA)
  find_package(CUDAToolkit 12 QUIET)
  set(ONMT_WITH_CUDA ${CUDAToolkit_FOUND})
endif()
if(ONMT_WITH_CUDA)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "nvcc")
  # Only for CMake's own checks: ONMT_CUDA_ARCHITECTURES chooses those of the kernels.
  set(CMAKE_CUDA_ARCHITECTURES 75)
  enable_language(CUDA)
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)
else()
  message(STATUS "No CUDA toolkit is in use: this build is CPU-only")
endif()

set(default_architectures all)
if(DEFINED ENV{ONMT_CUDA_ARCHITECTURES})
  set(default_architectures $ENV{ONMT_CUDA_ARCHITECTURES})
elseif(EXISTS ${PROJECT_SOURCE_DIR}/.cache/cuda-architectures)
  file(STRINGS ${PROJECT_SOURCE_DIR}/.cache/cuda-architectures default_architectures)
endif()
set(ONMT_CUDA_ARCHITECTURES "${default_architectures}"
    CACHE STRING "GPU architectures to compile for: all, native, or a list such as 75;90")

if(ONMT_WITH_CUDA)
  execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --list-gpu-code OUTPUT_VARIABLE supported)
  include(${CMAKE_CURRENT_LIST_DIR}/CudaArchitectures.cmake)
  onmt_choose_architectures(architectures "${ONMT_CUDA_ARCHITECTURES}" "${supported}")
  set(ONMT_KERNEL_ARCHITECTURES "${architectures}" CACHE INTERNAL "What that list came to")
endif()

# cuDNN is loaded at run time, so only headers are needed. tools/build fetches the frontend's.
option(ONMT_CUDNN "Build cuDNN's attention when its headers are found" ON)
set(ONMT_WITH_CUDNN OFF)
if(ONMT_WITH_CUDA AND ONMT_CUDNN)
  find_path(ONMT_CUDNN_HEADERS cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_path(ONMT_CUDNN_FRONTEND cudnn_frontend.h HINTS $ENV{XDG_CACHE_HOME} $ENV{HOME}/.cache
            PATH_SUFFIXES onmt/cudnn-frontend/include)
  if(ONMT_CUDNN_HEADERS AND ONMT_CUDNN_FRONTEND)
    set(ONMT_WITH_CUDNN ON)
  else()
    message(STATUS "No headers of cuDNN 9 and its frontend: attention uses our own kernels only")
  endif()
endif()

# onmt_gpu_target(NAME OBJECTS object libraries... [LINKS targets...])
# Makes a target that gives a program the functions of onmt/backend/cuda.h. It passes object files
# to the linker, so its place among the static libraries that call them does not matter.
function(onmt_gpu_target name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "OBJECTS;LINKS")
  add_library(${name} INTERFACE)
  foreach(objects ${arg_OBJECTS})
    target_sources(${name} INTERFACE $<TARGET_OBJECTS:${objects}>)
  endforeach()
  target_link_libraries(${name} INTERFACE ${arg_OBJECTS} ${arg_LINKS})
endfunction()
