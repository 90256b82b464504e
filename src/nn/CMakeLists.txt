onmt_library(nn USES backend)
