onmt_add_subfolders()
