onmt_test(infer LINKS onmt_infer onmt_reference onmt_gpu_real)
