find_package(ZLIB REQUIRED)
onmt_test(data LINKS onmt_data ZLIB::ZLIB)
