onmt_library(infer USES checkpoint model documents text comm backend_cpu)
add_subdirectory(${PROJECT_SOURCE_DIR}/tools/search_benchmark
                 ${PROJECT_BINARY_DIR}/tools/search_benchmark)
