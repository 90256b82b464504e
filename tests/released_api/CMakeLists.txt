onmt_test(released_api LINKS onmt_train onmt_gpu_real)
