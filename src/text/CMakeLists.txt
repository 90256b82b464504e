find_package(ICU REQUIRED COMPONENTS uc i18n)
find_package(BZip2 REQUIRED)
find_package(LibLZMA REQUIRED)
find_package(ZLIB REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(sentencepiece REQUIRED IMPORTED_TARGET sentencepiece)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
if(sentencepiece_VERSION VERSION_GREATER_EQUAL 0.2.2)
  # Its headers return Abseil's Status, and its pkg-config file does not say so.
  pkg_check_modules(absl_status REQUIRED IMPORTED_TARGET absl_status)
  target_link_libraries(PkgConfig::sentencepiece INTERFACE PkgConfig::absl_status)
endif()
onmt_library(text HOT USES base
             LINKS ICU::uc ICU::i18n BZip2::BZip2 LibLZMA::LibLZMA ZLIB::ZLIB
                   nlohmann_json::nlohmann_json PkgConfig::sentencepiece PkgConfig::zstd
                   yaml-cpp Threads::Threads)
