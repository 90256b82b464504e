if(NOT ONMT_WITH_CUDA)
  add_library(onmt_no_cuda OBJECT absent/no_cuda.cpp)
  target_link_libraries(onmt_no_cuda PUBLIC onmt_backend)
  onmt_gpu_target(onmt_gpu_real OBJECTS onmt_no_cuda)
  return()
endif()

add_subdirectory(${PROJECT_SOURCE_DIR}/kernels ${PROJECT_BINARY_DIR}/kernels)

# The host code is compiled once. What it is linked to makes it real or virtual.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(onmt_backend_cuda OBJECT ${sources})
add_library(onmt_cuda_system OBJECT system/platform.cpp)
foreach(objects onmt_backend_cuda onmt_cuda_system)
  target_include_directories(${objects} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(${objects} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(${objects} PUBLIC onmt_backend PRIVATE fmt::fmt)
endforeach()
target_compile_definitions(onmt_cuda_system PRIVATE
                           ONMT_TOOLKIT_LIBRARIES="${CUDAToolkit_LIBRARY_DIR}")

# The static runtime opens the driver on demand, so the program starts on any machine.
onmt_gpu_target(onmt_gpu_real OBJECTS onmt_backend_cuda onmt_cuda_system
                LINKS onmt_kernels CUDA::cudart_static ${CMAKE_DL_LIBS})
