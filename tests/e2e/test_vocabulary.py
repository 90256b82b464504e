"""A vocabulary that does not fit the text or the model is never used in silence."""

SMALL = ["-layers", 1, "-hidden_size", 16, "-transformer_ff", 16, "-heads", 2]
ONE_STEP = ["-train_steps", 1, "-tokens_per_update", 64, "-threads", 1]


def test_a_vocabulary_of_other_text_is_warned_of(onmt, sample, tmp_path):
    corpus = ["-train_src", sample / "valid.en", "-train_tgt", sample / "valid.de"]
    onmt("build-vocab", *corpus, "-src_vocab", "english", "-tgt_vocab", "german")
    train = ["train", *corpus, *SMALL, *ONE_STEP, "-share_vocab", "-src_vocab", "english"]
    log = onmt(*train, "-save_model", "m").stderr
    assert "% of the target tokens are not in the vocabulary" in log
    assert "% of the source tokens" not in log


def test_fine_tuning_says_that_it_keeps_the_vocabulary(onmt, sample, sample_model):
    corpus = ["-train_src", sample / "valid.en", "-train_tgt", sample / "valid.de"]
    options = ["-train_from", sample_model, "-save_model", "m", "-vocab_size", 32000]
    assert "-vocab_size has no effect" in onmt("train", *corpus, *ONE_STEP, *options).stderr


def test_a_length_limit_without_its_transform_is_warned_of(onmt, sample):
    corpus = ["-train_src", sample / "valid.en", "-train_tgt", sample / "valid.de"]
    train = ["train", *corpus, *SMALL, *ONE_STEP, "-src_seq_length", 100]
    warning = "no effect unless -transforms lists filtertoolong"
    assert warning in onmt(*train, "-save_model", "a").stderr
    assert warning not in onmt(*train, "-save_model", "b", "-transforms", "filtertoolong").stderr
