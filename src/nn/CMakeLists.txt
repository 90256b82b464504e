onmt_library(nn OPTIMIZE USES backend)
