if(NOT ONMT_WITH_CUDA)
  return()
endif()

onmt_test(planted_bugs SOURCES planted_bugs_test.cpp
          LINKS onmt_gpu_sanitized onmt_kernel_options onmt_kernel_sanitizers)
onmt_test(kernel_budget SOURCES budget_test.cpp decoding_reads_test.cpp traced_step.cpp traffic.cpp
          LINKS onmt_model onmt_kernels_virtual)
