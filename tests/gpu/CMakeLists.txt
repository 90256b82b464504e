if(NOT ONMT_WITH_CUDA)
  return()
endif()

# Runs on a real card, and skips without one. tools/gpu-check packs it.
onmt_test(real_gpu SOURCES real_gpu_test.cpp vendor_libraries_test.cpp
          LINKS onmt_backend_cases onmt_comm onmt_gpu_real)
# The same on the virtual GPU, for `tools/gpu-check --rehearse` alone.
add_executable(rehearsed_gpu_test real_gpu_test.cpp)
target_include_directories(rehearsed_gpu_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(rehearsed_gpu_test PRIVATE -O0)
target_link_libraries(rehearsed_gpu_test PRIVATE onmt_backend_cases onmt_comm onmt_gpu_virtual
                                                 GTest::gmock_main)
set_target_properties(rehearsed_gpu_test PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
onmt_test(cuda_host SOURCES cuda_backend_test.cpp decoding_test.cpp nccl_api_test.cpp
          ragged_test.cpp stand_ins_test.cpp LINKS onmt_infer onmt_gpu_virtual)
onmt_test(virtual_gpu SOURCES virtual_cases_test.cpp LINKS onmt_backend_cases onmt_gpu_virtual)
onmt_test(sanitized_gpu SOURCES sanitized_cases_test.cpp LINKS onmt_backend_cases onmt_gpu_sanitized)
