onmt_test(checkpoint LINKS onmt_checkpoint)
