find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(minizip REQUIRED IMPORTED_TARGET minizip)
pkg_check_modules(xxhash REQUIRED libxxhash)  # used as a header alone

onmt_library(checkpoint USES model text
             LINKS nlohmann_json::nlohmann_json PkgConfig::minizip ZLIB::ZLIB)
