# Built on request, where oneDNN 2 is installed. Its own CMake package would ask for OpenCL.
find_library(ONMT_DNNL dnnl)
find_package(OpenMP QUIET COMPONENTS CXX)
if(ONMT_DNNL AND OpenMP_CXX_FOUND)
  add_executable(gemm_benchmark EXCLUDE_FROM_ALL gemm_benchmark.cpp)
  target_link_libraries(gemm_benchmark PRIVATE onmt_backend_cpu fmt::fmt ${ONMT_DNNL}
                                               OpenMP::OpenMP_CXX)
endif()
