# onmt-tsan is the program with ThreadSanitizer in the code that synchronises: the server, the
# translator and the CPU's thread pool. The linker takes the first copy of a function that it
# finds, so these objects must come before all others.
set(src ${PROJECT_SOURCE_DIR}/src)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${src}/serve/*.cpp ${src}/infer/translator/*.cpp)
file(GLOB cpu_sources CONFIGURE_DEPENDS ${src}/backend/cpu/*.cpp)
onmt_units(units ${sources} ${cpu_sources})
add_library(onmt_tsan_objects OBJECT ${units})
target_include_directories(onmt_tsan_objects PRIVATE ${PROJECT_SOURCE_DIR} ${src})
target_compile_options(onmt_tsan_objects PRIVATE -fsanitize=thread -O0
                                                 $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
target_link_libraries(onmt_tsan_objects PRIVATE onmt_infer onmt_serve_needs PkgConfig::HWY fmt::fmt)
set_target_properties(onmt_tsan_objects PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_executable(onmt-tsan $<TARGET_OBJECTS:onmt_tsan_objects> ${src}/cli/main.cpp)
target_include_directories(onmt-tsan PRIVATE ${src})
target_link_options(onmt-tsan PRIVATE -fsanitize=thread)
target_link_libraries(onmt-tsan PRIVATE onmt_cli onmt_gpu_real)
