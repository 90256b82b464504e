onmt_test(comm LINKS onmt_comm onmt_gpu_real)
