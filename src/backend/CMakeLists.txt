onmt_library(backend USES base)
onmt_add_subfolders()
