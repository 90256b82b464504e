# The device half of the virtual GPU, and the kernels compiled for it by g++.

find_package(Boost REQUIRED COMPONENTS context)

# Never instrumented: the sanitizers need not know about the switches between fibers.
file(GLOB scheduler_sources CONFIGURE_DEPENDS *.cpp)
add_library(onmt_virtual_device STATIC ${scheduler_sources})
target_include_directories(onmt_virtual_device PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/tests)
target_include_directories(onmt_virtual_device SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(onmt_virtual_device PUBLIC onmt_base PRIVATE Boost::context fmt::fmt)
target_compile_options(onmt_virtual_device PRIVATE -O2)

# What a source with kernels in it needs, and what makes such a source checked.
add_library(onmt_kernel_options INTERFACE)
target_compile_options(onmt_kernel_options INTERFACE -fno-strict-aliasing -Wno-unknown-pragmas)
add_library(onmt_kernel_sanitizers INTERFACE)
target_compile_options(onmt_kernel_sanitizers INTERFACE
  -fsanitize=address,undefined -fno-sanitize=null,pointer-overflow,object-size,vptr
  -fno-sanitize-recover=all -fno-sanitize-address-use-after-scope -g1)
target_link_options(onmt_kernel_sanitizers INTERFACE -fsanitize=address,undefined)

file(GLOB kernel_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/*.cu)
set_source_files_properties(${kernel_sources} PROPERTIES LANGUAGE CXX)
foreach(library onmt_kernels_virtual onmt_kernels_sanitized)
  add_library(${library} STATIC EXCLUDE_FROM_ALL ${kernel_sources})
  target_link_libraries(${library} PUBLIC onmt_virtual_device PRIVATE onmt_kernel_options)
endforeach()
target_compile_options(onmt_kernels_virtual PRIVATE -O2)
target_link_libraries(onmt_kernels_sanitized PRIVATE onmt_kernel_sanitizers)
target_compile_options(onmt_kernels_sanitized PRIVATE -Og)
