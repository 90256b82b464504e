find_library(ONMT_GLOO gloo REQUIRED)
onmt_library(comm USES backend LINKS onmt_backend_cpu ${ONMT_GLOO} Threads::Threads)
