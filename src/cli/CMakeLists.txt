find_package(CLI11 REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(nlohmann_json REQUIRED)

# Each file commands/NAME.cpp is one command.
file(GLOB command_sources CONFIGURE_DEPENDS commands/*.cpp)
set(command_list "")
foreach(source ${command_sources})
  cmake_path(GET source STEM name)
  string(APPEND command_list "ONMT_COMMAND(${name})\n")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/command_list.inc CONTENT "${command_list}")

if(ONMT_WITH_CUDA)
  list(JOIN ONMT_KERNEL_ARCHITECTURES ", sm_" architectures)
  set(cuda_build "CUDA ${CUDAToolkit_VERSION}, kernels for sm_${architectures}")
else()
  set(cuda_build "no CUDA (CPU only)")
endif()
set(links onmt-train onmt-translate onmt-build-vocab
          onmt_train onmt_translate onmt_build_vocab onmt_average_models onmt_release_model
          onmt_server)
list(JOIN links " " link_names)
configure_file(build_info.h.in ${PROJECT_BINARY_DIR}/generated/build_info.h)

onmt_library(cli USES base backend backend_cpu text documents data comm nn model checkpoint infer train serve
             LINKS CLI11::CLI11 yaml-cpp nlohmann_json::nlohmann_json EXCLUDE ^main\\.cpp$)
target_include_directories(onmt_cli PRIVATE ${PROJECT_BINARY_DIR}/generated)

add_executable(onmt main.cpp)
target_include_directories(onmt PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(onmt PRIVATE onmt_cli onmt_gpu_real)

foreach(link ${links})
  add_custom_command(TARGET onmt POST_BUILD
                     COMMAND ${CMAKE_COMMAND} -E create_symlink onmt ${link}
                     WORKING_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endforeach()

add_custom_target(programs DEPENDS onmt)
if(ONMT_TESTS AND ONMT_WITH_CUDA)
  add_executable(onmt-vgpu main.cpp)
  target_include_directories(onmt-vgpu PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(onmt-vgpu PRIVATE onmt_cli onmt_gpu_virtual)
  add_dependencies(programs onmt-vgpu)
endif()

include(${PROJECT_SOURCE_DIR}/cmake/Install.cmake)
