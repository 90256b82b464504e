onmt_library(model OPTIMIZE USES nn)
