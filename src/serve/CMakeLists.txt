find_package(Boost CONFIG REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
find_package(nlohmann_json REQUIRED)

file(READ routes/page.html page)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS routes/page.html)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/serve_page.inc
     CONTENT "R\"page(@page@)page\"\n" @ONLY)

# The tests compile the module once more, under ThreadSanitizer.
add_library(onmt_serve_needs INTERFACE)
target_link_libraries(onmt_serve_needs INTERFACE Boost::headers ICU::uc
                                                 nlohmann_json::nlohmann_json Threads::Threads)
target_include_directories(onmt_serve_needs SYSTEM INTERFACE ${ONMT_ASIO})
target_include_directories(onmt_serve_needs INTERFACE ${PROJECT_BINARY_DIR}/generated)
target_compile_definitions(onmt_serve_needs INTERFACE ONMT_VERSION="${PROJECT_VERSION}")

onmt_library(serve USES infer LINKS onmt_serve_needs)
