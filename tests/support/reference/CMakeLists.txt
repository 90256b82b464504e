onmt_library(reference USES backend)
target_include_directories(onmt_reference PUBLIC ${PROJECT_SOURCE_DIR}/tests)
