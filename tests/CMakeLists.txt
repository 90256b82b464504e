find_package(GTest CONFIG REQUIRED)
include(GoogleTest)
onmt_add_subfolders()
