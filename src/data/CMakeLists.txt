find_package(yaml-cpp REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(xxhash REQUIRED libxxhash)  # used as a header alone
onmt_library(data HOT USES base text documents
             LINKS yaml-cpp nlohmann_json::nlohmann_json Threads::Threads)
add_subdirectory(${PROJECT_SOURCE_DIR}/tools/loader_benchmark
                 ${PROJECT_BINARY_DIR}/tools/loader_benchmark)
