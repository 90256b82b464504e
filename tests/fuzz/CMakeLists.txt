option(ONMT_FUZZ "Build the libFuzzer program; tools/fuzz sets this, and the compiler" OFF)

# The config reader alone, since the whole command line would bring every module with it.
find_package(yaml-cpp REQUIRED)
find_package(nlohmann_json REQUIRED)
add_library(fuzz_targets STATIC targets.cpp pair_targets.cpp
                                ${PROJECT_SOURCE_DIR}/src/cli/options/config_file.cpp)
target_include_directories(fuzz_targets PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(fuzz_targets PUBLIC onmt_checkpoint onmt_documents fmt::fmt
                                   PRIVATE yaml-cpp nlohmann_json::nlohmann_json)
target_compile_options(fuzz_targets PRIVATE $<$<CONFIG:Release>:-O0>)

onmt_test(fuzz SOURCES replay_test.cpp LINKS fuzz_targets)

# Compiled in every build, so that it cannot rot.
add_library(fuzz_entry OBJECT libfuzzer_entry.cpp)
target_link_libraries(fuzz_entry PUBLIC fuzz_targets)
if(ONMT_FUZZ)
  add_executable(onmt-fuzz)
  target_link_libraries(onmt-fuzz PRIVATE fuzz_entry)
  target_link_options(onmt-fuzz PRIVATE -fsanitize=fuzzer)
endif()
