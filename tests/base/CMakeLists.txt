onmt_test(base)
