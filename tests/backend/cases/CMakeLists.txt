onmt_library(backend_cases USES reference LINKS GTest::gtest)
target_compile_options(onmt_backend_cases PRIVATE $<$<CONFIG:Release>:-O0>)
