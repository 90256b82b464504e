# The target cpu_benchmark, for tools/cpu-benchmark. It exists where oneDNN 2 is installed, whose own
# CMake package would ask for OpenCL.
find_library(ONMT_DNNL dnnl)
find_package(OpenMP QUIET COMPONENTS CXX)
if(ONMT_DNNL AND OpenMP_CXX_FOUND)
  add_executable(gemm_benchmark EXCLUDE_FROM_ALL gemm_benchmark.cpp)
  target_link_libraries(gemm_benchmark PRIVATE onmt_backend_cpu fmt::fmt ${ONMT_DNNL}
                                               OpenMP::OpenMP_CXX)
  foreach(name mkl_as_on_intel sgemm_by_onednn)
    add_library(${name} MODULE EXCLUDE_FROM_ALL ${name}.cpp)
    set_target_properties(${name} PROPERTIES
                          PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  endforeach()
  target_link_libraries(sgemm_by_onednn PRIVATE ${ONMT_DNNL})
  add_custom_target(cpu_benchmark DEPENDS gemm_benchmark mkl_as_on_intel sgemm_by_onednn)
endif()
