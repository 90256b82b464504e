if(NOT ONMT_WITH_CUDA)
  add_library(onmt_no_cuda OBJECT absent/no_cuda.cpp)
  target_link_libraries(onmt_no_cuda PUBLIC onmt_backend)
  onmt_gpu_target(onmt_gpu_real OBJECTS onmt_no_cuda)
  return()
endif()

add_subdirectory(${PROJECT_SOURCE_DIR}/kernels ${PROJECT_BINARY_DIR}/kernels)

# The host code is compiled once. What it is linked to makes it real or virtual.
file(GLOB sources CONFIGURE_DEPENDS *.cpp attention/*.cpp gemm/*.cpp vendor/*.cpp)
onmt_units(units ${sources})
add_library(onmt_backend_cuda OBJECT ${units})
add_library(onmt_cuda_system OBJECT system/platform.cpp)
add_library(onmt_no_cudnn OBJECT absent/no_cudnn.cpp)
set(cudnn onmt_no_cudnn)
if(ONMT_WITH_CUDNN)
  set(cudnn onmt_cudnn)
  add_library(onmt_cudnn OBJECT system/cudnn.cpp)
  target_include_directories(onmt_cudnn SYSTEM PRIVATE ${ONMT_CUDNN_HEADERS} ${ONMT_CUDNN_FRONTEND})
  target_compile_definitions(onmt_cudnn PRIVATE NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
                             CUDNN_FRONTEND_SKIP_JSON_LIB)
  # Replayed steps do not pass through it, and the frontend is slow to optimise.
  target_compile_options(onmt_cudnn PRIVATE -O0)
endif()
foreach(objects onmt_backend_cuda onmt_cuda_system onmt_no_cudnn ${cudnn})
  target_include_directories(${objects} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(${objects} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(${objects} PUBLIC onmt_backend PRIVATE fmt::fmt)
endforeach()
target_compile_definitions(onmt_cuda_system PRIVATE
                           ONMT_TOOLKIT_LIBRARIES="${CUDAToolkit_LIBRARY_DIR}")

# The static runtime opens the driver on demand, so the program starts on any machine.
onmt_gpu_target(onmt_gpu_real OBJECTS onmt_backend_cuda onmt_cuda_system ${cudnn}
                LINKS onmt_kernels CUDA::cudart_static ${CMAKE_DL_LIBS})
