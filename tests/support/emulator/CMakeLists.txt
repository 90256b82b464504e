# The virtual GPU: the CUDA back end and its kernels, linked to stand-ins for NVIDIA's libraries.
if(NOT ONMT_WITH_CUDA)
  return()
endif()

add_subdirectory(device)

file(GLOB host_sources CONFIGURE_DEPENDS host/*.cpp)
list(FILTER host_sources EXCLUDE REGEX "/product\\.cpp$")
onmt_units(units ${host_sources})
add_library(onmt_virtual_host OBJECT ${units} host/product.cpp)
target_include_directories(onmt_virtual_host PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(onmt_virtual_host PUBLIC onmt_virtual_device fmt::fmt Threads::Threads)
set_source_files_properties(host/product.cpp PROPERTIES COMPILE_OPTIONS -O3)

# cuDNN has no stand-in, so these are builds without it.
onmt_gpu_target(onmt_gpu_virtual OBJECTS onmt_backend_cuda onmt_no_cudnn onmt_virtual_host
                LINKS onmt_kernels_virtual)
onmt_gpu_target(onmt_gpu_sanitized OBJECTS onmt_backend_cuda onmt_no_cudnn onmt_virtual_host
                LINKS onmt_kernels_sanitized)
