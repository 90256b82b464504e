find_package(spdlog REQUIRED)
find_package(nlohmann_json REQUIRED)
find_path(ONMT_PROTOZERO protozero/pbf_reader.hpp REQUIRED)  # headers alone; text uses them too
onmt_library(base HOT LINKS nlohmann_json::nlohmann_json spdlog::spdlog Threads::Threads)
