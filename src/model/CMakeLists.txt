onmt_library(model USES nn)
