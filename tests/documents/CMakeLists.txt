onmt_test(documents LINKS onmt_documents)
