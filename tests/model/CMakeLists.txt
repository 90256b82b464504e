onmt_test(model LINKS onmt_model onmt_backend_cpu onmt_reference)
