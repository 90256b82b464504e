find_package(BZip2 REQUIRED)
find_package(LibLZMA REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
onmt_test(text LINKS onmt_text BZip2::BZip2 LibLZMA::LibLZMA ZLIB::ZLIB PkgConfig::zstd)

# Shows tools/tokenizer-parity the tokens and ids that no command prints.
add_executable(text-probe probe/main.cpp)
target_link_libraries(text-probe PRIVATE onmt_text fmt::fmt)
set_target_properties(text-probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
