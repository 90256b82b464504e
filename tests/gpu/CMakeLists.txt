if(NOT ONMT_WITH_CUDA)
  return()
endif()

# Runs on a real card, and skips without one. tools/gpu-check packs it.
onmt_test(real_gpu SOURCES real_gpu_test.cpp vendor_libraries_test.cpp
          LINKS onmt_backend_cases onmt_gpu_real)
onmt_test(cuda_host SOURCES cuda_backend_test.cpp nccl_api_test.cpp ragged_test.cpp
          stand_ins_test.cpp LINKS onmt_gpu_virtual)
onmt_test(virtual_gpu SOURCES virtual_cases_test.cpp LINKS onmt_backend_cases onmt_gpu_virtual)
onmt_test(sanitized_gpu SOURCES sanitized_cases_test.cpp LINKS onmt_backend_cases onmt_gpu_sanitized)
