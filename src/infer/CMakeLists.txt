onmt_library(infer USES checkpoint model text comm backend_cpu)
