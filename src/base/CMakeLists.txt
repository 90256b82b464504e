find_package(spdlog REQUIRED)
find_package(nlohmann_json REQUIRED)
onmt_library(base HOT LINKS nlohmann_json::nlohmann_json spdlog::spdlog Threads::Threads)
