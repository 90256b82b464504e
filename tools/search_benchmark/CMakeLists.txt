# Built on request.
add_executable(search_benchmark EXCLUDE_FROM_ALL search_benchmark.cpp)
target_include_directories(search_benchmark PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(search_benchmark PRIVATE onmt_infer onmt_gpu_real fmt::fmt)
