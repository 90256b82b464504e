# Finds the CUDA toolkit. Without one the build is CPU-only.

option(ONMT_CUDA "Build the CUDA back end when a toolkit is found" ON)
if(ONMT_CUDA)
  find_package(CUDAToolkit QUIET)
endif()
set(ONMT_WITH_CUDA ${CUDAToolkit_FOUND})
