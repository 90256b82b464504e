onmt_test(train LINKS onmt_train onmt_gpu_real onmt_reference)
