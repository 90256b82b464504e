onmt_library(infer USES checkpoint model documents text comm backend_cpu)
