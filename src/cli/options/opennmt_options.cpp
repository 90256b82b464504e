// The table of OpenNMT's options that no command declares.
#include "cli/options/opennmt_options.h"

namespace onmt {
namespace {

using enum ForeignOption::Treatment;
using enum ForeignOption::Scope;

constexpr int kRun = kTrain | kTranslate;
constexpr int kPrepare = kTrain | kBuildVocab;
constexpr int kAll = kRun | kBuildVocab;

constexpr ForeignOption kForeignOptions[] = {
    {kAlias, kTranslate, "fp16", "-precision fp16"},
    {kAlias, kTranslate, "fp32", "-precision fp32"},
    {kAlias, kTranslate, "int8", "-precision int8"},
    {kAlias, kTrain, "max_batch_size", "-batch_size VALUE -batch_type sents"},
    {kAlias, kTrain, "continue", "-reset_optim none"},
    {kAlias, kTranslate, "max_sent_length", "-max_length VALUE"},
    {kAlias, kTranslate, "length_norm", "-alpha VALUE -length_penalty wu"},
    {kAlias, kTranslate, "coverage_norm", "-beta VALUE -coverage_penalty wu"},
    {kAlias, kTranslate, "time", "-report_time VALUE"},
    {kAlias, kAll, "disable_logs", "-log_level NONE"},
    {kAlias, kAll, "md", "-help VALUE"},
    {kAlias, kTrain, "model_path", "-save_model VALUE"},
    {kAlias, kTrain, "compute_dtype", "-model_dtype VALUE"},
    {kAlias, kTrain, "heads_kv", "-num_kv VALUE"},
    {kAlias, kTranslate, "model_path", "-model VALUE"},
    {kAlias, kTranslate, "compute_dtype", "-precision VALUE"},
    {kAlias, kTranslate, "top_k", "-random_sampling_topk VALUE"},
    {kAlias, kTranslate, "top_p", "-random_sampling_topp VALUE"},
    {kAlias, kTranslate, "temperature", "-random_sampling_temp VALUE"},

    {kNoEffect, kAll, "gpu_backend no_nccl", "the way gradients travel is chosen automatically"},
    {kNoEffect, kAll,
     "gpu_verbose_level log_file_level exp exp_host src_seq_length_trunc tgt_seq_length_trunc",
     "OpenNMT-py 3.5 does not read it either"},
    {kNoEffect, kTrain, "verbose", "OpenNMT-py 3.5 reads it only when translating"},
    {kNoEffect, kTrain, "alignment_layer alignment_heads",
     "give it to translate, with -report_align"},
    {kNoEffect, kTrain, "scoring_debug dump_preds",
     "-valid_samples puts translations into the log and the metrics file"},
    {kNoEffect, kBuildVocab, "default_specials decoder_start_token",
     "special tokens are added by train, and are not in vocabulary files"},
    {kNoEffect, kAll,
     "num_workers num_worker num_threads prefetch_factor queue_size pool_factor "
     "vocab_sample_queue_size bucket_size_init bucket_size_increment shard_size max_shard_size "
     "preprocess_pthreads uneven_batches sort shuffle",
     "text is read, shuffled and batched by another loader, which does not need it"},
    {kNoEffect, kTrain, "max_generator_batches use_ckpting disable_mem_optimization apex_opt_level",
     "it tunes how PyTorch or Torch uses memory and precision"},
    {kNoEffect, kRun, "use_amp torch_compile dynamic_shapes self_attn_backend",
     "it tunes how Eole runs PyTorch"},
    {kNoEffect, kTrain, "score_threshold estim_loss_lambda estim_loss_lambda_steps",
     "it is a detail of Eole's quality estimator"},
    {kNoEffect, kTrain, "add_final_linear_bias add_key_bias",
     "-add_qkvbias gives all of the attention's projections a bias, or none"},
    {kNoEffect, kAll, "subword_nbest subword_alpha",
     "OpenNMT-py ignores it too; the options begin with src_ or tgt_"},
    {kNoEffect, kTrain, "dump_transforms dump_fields",
     "checkpoints hold the vocabulary and the transforms"},
    {kNoEffect, kTrain, "overwrite", "a run is continued, never overwritten; see -resume"},
    {kNoEffect, kTrain,
     "train_metrics train_eval_steps profiler exp_port save_validation_translation_every "
     "report_progress_every check_plength keep_frequency",
     "it is a diagnostic of an older OpenNMT"},
    {kNoEffect, kTranslate, "profile report_bleu report_rouge fast",
     "it never changed a translation; 'onmt evaluate' scores one"},
    {kNoEffect, kTranslate, "share_vocab detokenize_output",
     "the model holds its vocabulary and undoes its own tokenisation"},
    {kNoEffect, kTranslate, "timeout master_ip master_port",
     "translation runs in one process; -shard splits a file"},
    {kNoEffect, kTrain,
     "input_feed bridge rnn_type context_gate global_attention global_attention_function "
     "coverage_attn cnn_kernel_width bridge_extra_node bidir_edges state_dim n_edge_types n_node "
     "n_steps src_ggnn_size aan_useffn",
     "a Transformer does not use it"},
    {kNoEffect, kAll,
     "copy_attn_type copy_attn_force reuse_copy_attn copy_loss_by_seqlength dynamic_dict",
     "it is a detail of -copy_attn"},
    {kNoEffect, kTrain, "lm_prior_lambda lm_prior_tau lambda_prior_lambda lambda_prior_tau",
     "it is a detail of -lm_prior_model"},
    {kNoEffect, kRun, "w_bit group_size", "it is a detail of -quant_layers"},
    {kNoEffect, kTrain, "num_experts_per_tok", "it is a detail of -num_experts"},
    {kNoEffect, kTrain, "shared_layer_norm", "it is a detail of -parallel_residual"},
    {kNoEffect, kTrain, "async_parallel_minbatch", "it is a detail of -async_parallel"},
    {kNoEffect, kTrain, "adagrad_accumulator_init", "it is a detail of -optim adagrad"},
    {kNoEffect, kTrain, "embeddings_type", "it is a detail of -both_embeddings"},
    {kNoEffect, kAll,
     "feat_merge feat_vec_size feat_vec_exponent src_feats_defaults reversible_tokenization "
     "prior_tokenization",
     "it is a detail of -n_src_feats"},
    {kNoEffect, kAll,
     "permute_sent_ratio rotate_ratio insert_ratio random_ratio mask_ratio mask_length "
     "poisson_lambda replace_length subword_prefix subword_prefix_is_joiner",
     "it is a detail of the bart transform, which is refused"},
    {kNoEffect, kAll, "doc_length max_context",
     "it is a detail of the docify transform, which is refused"},
    {kNoEffect, kAll,
     "tm_path fuzzy_corpus_ratio fuzzy_threshold tm_delimiter fuzzy_token fuzzymatch_min_length "
     "fuzzymatch_max_length",
     "it is a detail of the fuzzymatch transform, which is refused"},
    {kNoEffect, kAll,
     "tags_dictionary_path tags_corpus_ratio max_tags paired_stag paired_etag isolated_tag "
     "src_delimiter",
     "it is a detail of the inlinetags transform, which is refused"},
    {kNoEffect, kAll,
     "termbase_path src_spacy_language_model tgt_spacy_language_model term_corpus_ratio "
     "term_example_ratio src_term_stoken tgt_term_stoken tgt_term_etoken term_source_delimiter",
     "it is a detail of the terminology transform, which is refused"},
    {kNoEffect, kAll, "response_patterns response_pattern",
     "it is a detail of the insert_mask_before_placeholder transform, which is refused"},

    {kRefused, kRun, "parallel_mode=data_parallel async_parallel=false",
     "training is synchronous and data-parallel"},
    {kRefused, kRun, "self_attn_type=scaled-dot|scaled-dot-flash",
     "attention is always scaled dot-product"},
    {kRefused, kTrain, "relative_positions_buckets=0",
     "-max_relative_positions gives Shaw, rotary or ALiBi positions"},
    {kRefused, kTrain,
     "add_estimator=false normalize=false position_shift=0 ffn_layernorm=false query_norm=false "
     "key_norm=false head_dim scaling_type",
     "this part of Eole's models is not built"},
    {kRefused, kPrepare, "bos_token=<s> eos_token=</s> pad_token=<blank> unk_token=<unk>",
     "the special tokens have OpenNMT-py's names"},
    {kRefused, kTranslate, "avg_raw_probs=false", "an ensemble averages log-probabilities"},
    {kRefused, kTrain, "nparallel=1", "list the cards with -gpuid"},
    {kRefused, kRun,
     "data_type=text model_type=text src_dir sample_rate window_size window_stride window "
     "image_channel_size audio_enc_pooling",
     "the input is always text"},
    {kRefused, kTrain,
     "model_task=seq2seq zero_out_prompt_loss=false sliding_window=0 num_experts=0 "
     "parallel_residual=false",
     "language models and their layer types are not built"},
    {kRefused, kTrain,
     "brnn=false residual=false truncated_decoder=0 lambda_coverage=0 brnn_merge pdbrnn_reduction "
     "pdbrnn_merge attention dropout_input=false dropout_words=0 dropout_type cnn_layers "
     "cnn_kernel cnn_size use_pos_emb max_pos",
     "it is for recurrent or convolutional models, and the model is a Transformer"},
    {kRefused, kTrain, "copy_attn=false generator_function=softmax",
     "the output layer is a plain softmax"},
    {kRefused, kRun, "lm_prior_model lm_model lm_weight", "there is no language model to consult"},
    {kRefused, kTrain, "lora_embedding=false",
     "embeddings get no adapter; -lora_train_embeddings trains them in full"},
    {kRefused, kRun, "quant_layers quant_type", "translate with -precision int8 instead"},
    {kRefused, kAll, "n_src_feats=0 src_feats src_feats_vocab features_vocabs_prefix",
     "source features are not read; remove them from the text"},
    {kRefused, kTrain, "lambda_align=0 full_context_alignment=false train_align valid_align",
     "there is no guided alignment loss"},
    {kRefused, kTrain,
     "both_embeddings src_embeddings tgt_embeddings pre_word_vecs_enc pre_word_vecs_dec",
     "embeddings start at random or come from -train_from"},
    {kRefused, kTrain,
     "epochs=0 end_epoch start_epoch=1 start_iteration=1 save_every_epochs start_decay_at "
     "start_decay_score_delta decay min_learning_rate=0",
     "schedules count updates; see -train_steps, -save_checkpoint_steps and -decay_method"},
    {kRefused, kTrain, "max_tokens", "use -batch_type tokens with -batch_size"},
    {kRefused, kTrain, "validation_metric=perplexity",
     "use -valid_metrics and -early_stopping_criteria"},
    {kRefused, kTrain,
     "scheduled_sampling=1 scheduled_sampling_scope scheduled_sampling_decay_type "
     "scheduled_sampling_decay_rate",
     "the decoder is always trained on the reference"},
    {kRefused, kPrepare,
     "sample=0 sample_type sample_perplexity_init sample_perplexity_max sample_vocab=false "
     "gsample=0 gsample_dist curriculum=0 train_dir train_ids data_ids data_weights",
     "name and weight the corpora in the data section of a config file"},
    {kRefused, kAll,
     "tok_src_* tok_tgt_* lower=false filter_valid=false src_noise src_noise_prob data_to_noise "
     "idx_files=false hook_file",
     "text is prepared by -transforms"},
    {kRefused, kAll, "gpt2_pretok=false", "there is no byte-level alphabet"},
    {kRefused, kTranslate,
     "eos_norm=0 max_num_unks pre_filter_factor=1 replace_unk_tagged=false target_subdict "
     "lexical_constraints=false limit_lexical_constraints=false placeholder_constraints=false",
     "the search has no such adjustment"},
    {kRefused, kTranslate, "dump_beam save_attention save_beam_to dump_input_encoding=false",
     "the search is not dumped; see -n_best, -with_score and -report_align"},
};

}  // namespace

std::span<const ForeignOption> foreign_options() {
  return kForeignOptions;
}

}  // namespace onmt
