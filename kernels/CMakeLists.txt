# The kernels, compiled by nvcc. Whoever links them provides the CUDA runtime.

# The kernels use nothing newer than sm_80, so one pass of the front end serves all later cards.
# The PTX that is kept lets the driver compile for cards that are not listed.
set(code_options "")
set(ampere_code "")
foreach(architecture ${ONMT_KERNEL_ARCHITECTURES})
  if(architecture LESS 80)
    list(APPEND code_options --generate-code=arch=compute_${architecture},code=sm_${architecture})
  else()
    string(APPEND ampere_code sm_${architecture},)
  endif()
endforeach()
if(ampere_code)
  list(APPEND code_options --generate-code=arch=compute_80,code=[${ampere_code}compute_80])
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cu)
add_library(onmt_kernels STATIC ${sources})
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)  # which CMake before 3.25.2 lacks
set_target_properties(onmt_kernels PROPERTIES CUDA_STANDARD 20 CUDA_EXTENSIONS OFF
                      CUDA_ARCHITECTURES OFF CUDA_RUNTIME_LIBRARY None)
target_include_directories(onmt_kernels PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(onmt_kernels SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(onmt_kernels PUBLIC onmt_base)
target_compile_options(onmt_kernels PRIVATE ${code_options}
  --expt-relaxed-constexpr -Xfatbin=-compress-all -Xptxas=--warn-on-spills)
# The register budgets are tuned for this compiler. With another, a spill should not stop a build.
if(CUDAToolkit_VERSION MATCHES "^13\\.0\\.")
  target_compile_options(onmt_kernels PRIVATE -Xptxas=--warning-as-error)
endif()
