onmt_library(infer USES model text comm OPTIMIZE)
