onmt_library(backend USES base EXCLUDE "^(cpu|cuda)/")
onmt_add_subfolders()
