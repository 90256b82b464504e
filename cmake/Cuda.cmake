# Finds the CUDA toolkit. Without one the build is CPU-only.

option(ONMT_CUDA "Build the CUDA back end when a toolkit is found" ON)
set(ONMT_WITH_CUDA OFF)
if(ONMT_CUDA)
  find_package(CUDAToolkit 12 QUIET)
  set(ONMT_WITH_CUDA ${CUDAToolkit_FOUND})
endif()
if(ONMT_WITH_CUDA)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "nvcc")
  # Only for CMake's own checks: kernels/CMakeLists.txt chooses the architectures.
  set(CMAKE_CUDA_ARCHITECTURES 75)
  enable_language(CUDA)
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)
else()
  message(STATUS "No CUDA toolkit is in use: this build is CPU-only")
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
