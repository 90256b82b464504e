find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)
pkg_check_modules(xxhash REQUIRED libxxhash)  # used as a header alone

onmt_library(checkpoint USES model text
             LINKS nlohmann_json::nlohmann_json PkgConfig::libzip ZLIB::ZLIB)
