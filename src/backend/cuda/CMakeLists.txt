add_library(onmt_no_cuda OBJECT absent/no_cuda.cpp)
target_link_libraries(onmt_no_cuda PUBLIC onmt_backend)
onmt_gpu_target(onmt_gpu_real OBJECTS onmt_no_cuda)
