# Built on request.
add_executable(loader_benchmark EXCLUDE_FROM_ALL loader_benchmark.cpp)
target_link_libraries(loader_benchmark PRIVATE onmt_data fmt::fmt)
