find_package(spdlog REQUIRED)
onmt_library(base OPTIMIZE LINKS spdlog::spdlog Threads::Threads)
