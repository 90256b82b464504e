onmt_test(nn LINKS onmt_nn onmt_backend_cpu)
