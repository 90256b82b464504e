find_library(ONMT_GLOO gloo REQUIRED)
find_path(ONMT_ASIO asio.hpp REQUIRED)
find_package(nlohmann_json REQUIRED)
onmt_library(comm USES backend
             LINKS onmt_backend_cpu ${ONMT_GLOO} nlohmann_json::nlohmann_json Threads::Threads)
target_include_directories(onmt_comm SYSTEM PRIVATE ${ONMT_ASIO})
