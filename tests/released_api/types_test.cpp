// The first release's structs, enumerations, constants and aliases. Programs initialise the structs
// by position, so a new field goes at the end. Never change these lists to make the test pass.
#include <gtest/gtest.h>

#include <initializer_list>
#include <tuple>

#include "released_api/headers.h"

namespace onmt {
namespace {

template <typename Enum>
constexpr bool counts_from_zero(std::initializer_list<Enum> enumerators) {
  int expected = 0;
  for (const Enum enumerator : enumerators) {
    if (static_cast<int>(enumerator) != expected++) return false;
  }
  return true;
}

static_assert(counts_from_zero({DType::kF32, DType::kF16, DType::kBF16}));
static_assert(counts_from_zero({NormKind::kLayer, NormKind::kRms}));
static_assert(counts_from_zero({Activation::kRelu, Activation::kGelu, Activation::kSilu}));
static_assert(counts_from_zero({Precision::kFp32, Precision::kFp16, Precision::kBf16,
                                Precision::kInt8}));
static_assert(counts_from_zero({AttentionProvider::kAuto, AttentionProvider::kNative,
                                AttentionProvider::kCudnn}));
static_assert(counts_from_zero({log::Level::kDebug, log::Level::kInfo, log::Level::kWarning,
                                log::Level::kError, log::Level::kNone}));
static_assert(counts_from_zero({OptionClass::kFree, OptionClass::kTrajectory,
                                OptionClass::kModel}));
static_assert(counts_from_zero({PositionTable::kInterleaved, PositionTable::kConcat,
                                PositionTable::kMarian, PositionTable::kLearned}));
static_assert(counts_from_zero({FeedForwardKind::kRelu, FeedForwardKind::kGelu,
                                FeedForwardKind::kGatedSilu, FeedForwardKind::kGatedGelu,
                                FeedForwardKind::kSwish}));
static_assert(counts_from_zero({CheckpointOrigin::kOnmt, CheckpointOrigin::kOpenNmtPy,
                                CheckpointOrigin::kHuggingFace}));
static_assert(counts_from_zero({SentenceHead::Pooling::kMean, SentenceHead::Pooling::kCls}));
static_assert(counts_from_zero({LoadScope::kMetadata, LoadScope::kModel, LoadScope::kEverything}));
static_assert(counts_from_zero({ModelFormat::kOnmt, ModelFormat::kPytorch,
                                ModelFormat::kCTranslate2, ModelFormat::kHuggingFace}));
static_assert(counts_from_zero({Quantization::kUnchanged, Quantization::kInt8, Quantization::kInt16,
                                Quantization::kFloat16, Quantization::kInt8Float16,
                                Quantization::kFloat32}));
static_assert(counts_from_zero({DeviceUse::kTraining, DeviceUse::kInference}));
static_assert(counts_from_zero({Side::kSource, Side::kTarget}));
static_assert(counts_from_zero({SubwordType::kNone, SubwordType::kSentencePiece,
                                SubwordType::kBpe}));
static_assert(counts_from_zero({LearnedSubwords::kBpe, LearnedSubwords::kUnigram}));
static_assert(counts_from_zero({EmptyLineLevel::kSilent, EmptyLineLevel::kWarning,
                                EmptyLineLevel::kError}));
static_assert(counts_from_zero({BatchType::kSentences, BatchType::kTokens}));
static_assert(counts_from_zero({Drop::kNone, Drop::kEmptySource, Drop::kEmptyTarget,
                                Drop::kSourceTooLong, Drop::kTargetTooLong}));
static_assert(counts_from_zero({CodecKind::kOpenNmt, CodecKind::kMarian, CodecKind::kWordPiece,
                                CodecKind::kUnigram}));
static_assert(counts_from_zero({LengthPenalty::kNone, LengthPenalty::kWu,
                                LengthPenalty::kAverage}));
static_assert(counts_from_zero({CoveragePenalty::kNone, CoveragePenalty::kWu,
                                CoveragePenalty::kSummary}));
static_assert(counts_from_zero({BatchUnit::kSentences, BatchUnit::kTokens}));
static_assert(counts_from_zero({ParamRole::kMatrix, ParamRole::kEmbedding, ParamRole::kBias,
                                ParamRole::kGain}));
static_assert(counts_from_zero({ResumeOutput::kNever, ResumeOutput::kAuto}));
static_assert(counts_from_zero({BleuTokenizer::k13a, BleuTokenizer::kNone, BleuTokenizer::kIntl,
                                BleuTokenizer::kChar, BleuTokenizer::kZh}));
static_assert(counts_from_zero({BadLines::kRefuse, BadLines::kMend}));
static_assert(counts_from_zero({Optimizer::kSgd, Optimizer::kAdam, Optimizer::kFusedAdam}));
static_assert(counts_from_zero({DecayMethod::kNone, DecayMethod::kNoam, DecayMethod::kNoamWd,
                                DecayMethod::kRsqrt, DecayMethod::kInverseSqrt}));
static_assert(counts_from_zero({Normalization::kSentences, Normalization::kTokens}));
static_assert(counts_from_zero({Preset::kAuto, Preset::kTiny, Preset::kBase, Preset::kBig,
                                Preset::kNone}));
static_assert(counts_from_zero({Resume::kAuto, Resume::kNever}));
static_assert(counts_from_zero({ResetOptim::kNone, ResetOptim::kAll, ResetOptim::kStates,
                                ResetOptim::kKeepStates}));
static_assert(counts_from_zero({SaveFormat::kSafetensors, SaveFormat::kPytorch}));

// NOLINTBEGIN(bugprone-sizeof-*): this only names them
static_assert(sizeof(kPhiloxRounds) + sizeof(kPhiloxMultiplier0) + sizeof(kPhiloxMultiplier1) +
                  sizeof(kPhiloxKeyStep0) + sizeof(kPhiloxKeyStep1) + sizeof(kPositionBits) +
                  sizeof(kMaxPositions) + sizeof(kPadMultiple) + sizeof(kMaxHeadStride) +
                  sizeof(kMaxLossScale) + sizeof(Backend::Fence) + sizeof(WaitMonitor) +
                  sizeof(AttentionBucket::kLongSentence) + sizeof(kMostDeviceBeams) +
                  sizeof(MeteredBackend::Visitor) + sizeof(TensorMap) + sizeof(Words) +
                  sizeof(OptionValues) + sizeof(Option::Field) + sizeof(kRotaryPositions) +
                  sizeof(kAlibiPositions) + sizeof(kSides) + sizeof(RawPair) + sizeof(TokenId) +
                  sizeof(TokenIds) + sizeof(Tokens) + sizeof(kNoToken) + sizeof(kUnknownToken) +
                  sizeof(kPaddingToken) + sizeof(kStartToken) + sizeof(kEndToken) +
                  sizeof(kFillerPrefix) + sizeof(Blobs) + sizeof(kSafeLengthRatio) +
                  sizeof(Tape::Progress) + sizeof(Hypotheses) + sizeof(kBleuTokenizerNames) +
                  sizeof(Bleu::kOrder) + sizeof(Chrf::kOrder) + sizeof(kSentencesToLearnFrom) +
                  sizeof(kMaxLineBytes) + sizeof(kReplacementCharacter) >
              0);
// NOLINTEND(bugprone-sizeof-*)

// Whether `fields` are the first members of the aggregate `whole`, in this order.
template <typename Whole, typename... Fields>
bool begins_with(const Whole& whole, const Fields&... fields) {
  static_assert(std::is_aggregate_v<Whole>);
  static_assert((std::is_array_v<Fields> || ...) || requires { Whole{std::declval<Fields>()...}; });
  std::size_t end = 0;
  const auto follows = [&](const void* field, std::size_t size, std::size_t alignment) {
    const std::size_t offset = round_up(end, alignment);
    end = offset + size;
    return field == reinterpret_cast<const char*>(&whole) + offset;
  };
  // NOLINTNEXTLINE(bugprone-sizeof-expression): a field may be a pointer
  return (follows(&fields, sizeof(Fields), alignof(Fields)) && ...);
}

// Inside a derived class, the fields can be named as they are.
#define EXPECT_FIELDS(Type, ...)                                           \
  {                                                                        \
    struct Probe : Type {                                                  \
      bool holds() const { return begins_with<Type>(*this, __VA_ARGS__); } \
    };                                                                     \
    if (!Probe().holds()) moved += " " #Type;                              \
  }

TEST(ReleasedApi, StructsOnlyGrowAtTheEnd) {
  std::string moved;
  EXPECT_FIELDS(PhiloxBlock, word);
  EXPECT_FIELDS(StepInputs, seed, update, learning_rate, loss_weight, average_weight);
  EXPECT_FIELDS(Dropout, rate, site, row_keys, step);
  EXPECT_FIELDS(Matrix, data, dtype, rows, cols, stride);
  EXPECT_FIELDS(Span, data, dtype, size);
  EXPECT_FIELDS(SeqLayout, rows, sentences, longest, offsets, sentence, positions);
  EXPECT_FIELDS(HeadShape, query_heads, key_heads, stride, scale);
  EXPECT_FIELDS(PositionBias, alibi_slopes, relative_table, max_distance);
  EXPECT_FIELDS(AttentionArgs, q, k, v, queries, keys, heads, causal, position_bias, dropout, out,
                log_sum_exp);
  EXPECT_FIELDS(AttentionBackwardArgs, forward, d_out, d_q, d_k, d_v, d_relative_table);
  EXPECT_FIELDS(CachedAttentionArgs, q, k, v, heads, position_bias, key_counts, first_keys,
                key_slots, slots_per_row, new_k, new_v, out, weights, weight_heads);
  EXPECT_FIELDS(GemmArgs, a, b, c, transpose_a, transpose_b, accumulate, bias, a_column_sums,
                b_is_weight, relu);
  EXPECT_FIELDS(EmbedArgs, table, position_table, ids, positions, scale, dropout, out);
  EXPECT_FIELDS(EmbedBackwardArgs, d_out, ids, rows_by_id, scale, dropout, d_table);
  EXPECT_FIELDS(AddNormArgs, residual, branch, branch_bias, dropout, kind, logical_cols, epsilon,
                gain, bias, sum, out, statistics);
  EXPECT_FIELDS(AddNormBackwardArgs, d_out, d_sum, sum, statistics, dropout, kind, logical_cols,
                gain, d_residual, d_branch, d_gain, d_bias, d_branch_bias);
  EXPECT_FIELDS(ActivationArgs, function, gated, in, bias, dropout, out);
  EXPECT_FIELDS(ActivationBackwardArgs, forward, d_out, d_in, d_bias);
  EXPECT_FIELDS(RotaryArgs, values, head_stride, rotated_dims, interleaved, theta, positions,
                inverse);
  EXPECT_FIELDS(PoolArgs, in, layout, first_row_only, out);
  EXPECT_FIELDS(TokenScores, logits, classes, logit_scale, ban_offsets, banned_ids, forced_ids);
  EXPECT_FIELDS(TopKArgs, scores, k, ids, log_probs);
  EXPECT_FIELDS(SampleArgs, scores, temperature, top_k, top_p, uniforms, ids, log_probs);
  EXPECT_FIELDS(LossTotals, smoothed_loss, loss, correct, tokens);
  EXPECT_FIELDS(OptimizerState, loss_scale, gradient_norm, applied_updates, clean_streak,
                skipped_updates, skipped_streak);
  EXPECT_FIELDS(OutputLossArgs, hidden, weight, bias, classes, targets, smoothing, log_probs,
                totals, step, state, d_hidden, d_weight, d_bias);
  EXPECT_FIELDS(TwinLossArgs, first, second, classes, targets, smoothing, alpha, totals, step,
                state);
  EXPECT_FIELDS(UpdateArgs, master, gradient, first_moment, second_moment, average, compute, beta1,
                beta2, epsilon, weight_decay, max_norm, scale_window, step, state);
  EXPECT_FIELDS(DeviceInfo, name, is_gpu, dtype, peak_flops);
  EXPECT_FIELDS(MemoryUse, allocated, peak, limit);
  EXPECT_FIELDS(GemmWork, flops, tensor_core_flops, first_without_tensor_cores);
  EXPECT_FIELDS(Tensor, matrix, block);
  EXPECT_FIELDS(GpuCard, gpuid, name, uuid, arch, total_bytes, used_bytes, utilization, processes,
                problem);
  EXPECT_FIELDS(GpuInventory, cards, driver, problem);
  EXPECT_FIELDS(CudaOptions, device, label, precision, memory_limit, graphs, epilogues,
                logit_chunk_bytes, attention);
  EXPECT_FIELDS(GpuGroup, id, rank, size, fp32_exchange, monitor);
  EXPECT_FIELDS(AttentionBucket, sentences, length);
  EXPECT_FIELDS(AdvanceBeamsArgs, rows, beams, choices, slots_per_row, end_id, chosen_ids,
                chosen_log_probs, totals, key_counts, key_slots, fresh_slots, parents, next_ids,
                next_positions, next_key_counts, next_key_slots, next_totals);
  EXPECT_FIELDS(Work, gemm_flops, attention_flops, gemm_bytes, kernel_bytes);
  EXPECT_FIELDS(Operation, name, shape, least, args, run);
  EXPECT_FIELDS(HostTensor, shape, dtype, data);
  EXPECT_FIELDS(Option::EnumField, get, set);
  EXPECT_FIELDS(ModelConfig, src_vocab_size, tgt_vocab_size, enc_layers, dec_layers, hidden_size,
                heads, num_kv, transformer_ff, pos_ffn_activation_fn, add_qkvbias, add_ffnbias,
                layer_norm, norm_eps, post_norm, embedding_norm, share_embeddings,
                share_decoder_embeddings, position_encoding, position_encoding_type,
                learned_positions, scale_embeddings, max_relative_positions, rotary_interleave,
                rotary_theta, rotary_dim);
  EXPECT_FIELDS(SentenceHead, pooling, dense, dense_tanh, normalize, max_tokens);
  EXPECT_FIELDS(TrainingState, step, adam_steps, first_moments, second_moments, raw_weights,
                trainer_json);
  EXPECT_FIELDS(Checkpoint, model, weights, text, options, decoding_defaults, sentence_head,
                training, origin, path);
  EXPECT_FIELDS(ExportOptions, output, format, quantization);
  EXPECT_FIELDS(Fingerprint, name, value);
  EXPECT_FIELDS(DeviceOptions, use, gpuid, threads, fallback_to_cpu, gpu_memory, world_size,
                gpu_ranks, gpu, master_ip, master_port, timeout, fp32_allreduce, attention_backend,
                cuda_graphs, gemm_epilogues);
  EXPECT_FIELDS(DeviceRequest, on_gpu, world_size, memory_limit);
  EXPECT_FIELDS(DeviceReport, inventory, numbering, collectives_problem, tested, tested_ranks);
  EXPECT_FIELDS(CorpusTransforms, names, prefix, suffix);
  EXPECT_FIELDS(SubwordOptions, model, nbest, alpha, vocab, vocab_threshold, type, onmttok_kwargs);
  EXPECT_FIELDS(TextOptions, transforms, subwords, seq_length, switchout_temperature,
                tokendrop_temperature, tokenmask_temperature, upper_corpus_ratio);
  EXPECT_FIELDS(VocabularyOptions, path, share_vocab, max_size, min_frequency, size_multiple,
                default_specials, decoder_start_token, vocab_size, vocab_type);
  EXPECT_FIELDS(CorpusOptions, train_src, train_tgt, train_tsv, valid_src, valid_tgt, valid_tsv,
                tsv_columns, data, skip_empty_level, drop_valid_overlap);
  EXPECT_FIELDS(BatchOptions, batch_size, batch_type, batch_size_multiple, accum_count, accum_steps,
                tokens_per_update, bucket_size, valid_batch_size, max_train_length, single_pass,
                max_epochs, loader_threads, token_cache_mb);
  EXPECT_FIELDS(DataOptions, corpus, text, vocabulary, batch);
  EXPECT_FIELDS(CorpusFiles, path, tsv_columns, is_tsv);
  EXPECT_FIELDS(CorpusSpec, name, files, weight, transforms, prefix, suffix);
  EXPECT_FIELDS(TextSize, bytes, words, longest_line_bytes);
  EXPECT_FIELDS(Corpora, training, validation);
  EXPECT_FIELDS(TokenCount, token, count);
  EXPECT_FIELDS(SubwordFiles, model, vocab);
  EXPECT_FIELDS(TextRecipe, options, files, implicit_sentencepiece);
  EXPECT_FIELDS(SampleOptions, n_sample, save_data);
  EXPECT_FIELDS(BuildVocabOptions, corpus, text, sample, vocab_path, share_vocab, overwrite,
                dump_samples, learn_subwords, learn_subwords_size, seed);
  EXPECT_FIELDS(SpecialIds, unknown, padding, source_start, source_end, decoder_start, target_end,
                never_emit);
  EXPECT_FIELDS(EncodedLine, ids, tokens);
  EXPECT_FIELDS(Finding, what, count, first);
  EXPECT_FIELDS(CorpusSurvey, name, is_validation, pairs, damage, repeats, tokenised_pairs, drops,
                tokens, unknown_tokens, longest);
  EXPECT_FIELDS(Survey, corpora, cache_bytes, loader_bytes, errors);
  EXPECT_FIELDS(SentencePair, source, target, number);
  EXPECT_FIELDS(BatchSize, sentences, source_tokens, target_tokens);
  EXPECT_FIELDS(MicroBatch, pairs, size);
  EXPECT_FIELDS(Update, micro_batches, total, epoch, epochs_done, cursor, seconds_waited, storage);
  EXPECT_FIELDS(StreamSetup, seed, cursor, completed_steps, ranks, first_local_rank, local_ranks,
                micro_batch_limit);
  EXPECT_FIELDS(ValidationPair, text, source, target);
  EXPECT_FIELDS(ValidationSet, name, pairs, total, codec);
  EXPECT_FIELDS(SearchOptions, beam_size, n_best, ratio, beam_patience, length_penalty, alpha,
                coverage_penalty, beta, stepwise_penalty, min_length, max_length, max_length_ratio,
                block_ngram_repeat, ignore_when_blocking, ban_unk_token, random_sampling_topk,
                random_sampling_topp, random_sampling_temp, seed);
  EXPECT_FIELDS(BatchLimit, size, unit);
  EXPECT_FIELDS(Axis, groups, logical, padded);
  EXPECT_FIELDS(TensorSpec, name, role, rows, cols, offset, trainable);
  EXPECT_FIELDS(Param, index);
  EXPECT_FIELDS(ParamLayout, offset, rows, cols, trainable, first_tensor, tensor_count);
  EXPECT_FIELDS(Weights, params, position_table, alibi_slopes, owners);
  EXPECT_FIELDS(Var, value, gradient);
  EXPECT_FIELDS(DropoutRates, residual, attention, activation);
  EXPECT_FIELDS(SeqBatch, layout, ids, next_ids, rows_by_id, row_keys);
  EXPECT_FIELDS(Embedding, table, scale);
  EXPECT_FIELDS(Linear, weight, bias);
  EXPECT_FIELDS(Branch, values, bias);
  EXPECT_FIELDS(Norm, kind, logical_cols, epsilon, gain, bias);
  EXPECT_FIELDS(Normed, sum, out);
  EXPECT_FIELDS(AttentionInputs, queries, keys_values, key_column, relative_table);
  EXPECT_FIELDS(Frozen, encoder, decoder, source_embedding, target_embedding);
  EXPECT_FIELDS(AttentionProbe, layer, heads, weights);
  EXPECT_FIELDS(DecodeStep, rows, ids, positions, cache, key_counts, key_slots, slots_per_row,
                memory, source_first, source_counts, probes);
  EXPECT_FIELDS(Member, model, weights);
  EXPECT_FIELDS(Request, source, target, number);
  EXPECT_FIELDS(AttentionWanted, last_layer, alignment, alignment_layer, alignment_heads);
  EXPECT_FIELDS(Hypothesis, ids, score, cut, attention, alignment);
  EXPECT_FIELDS(ModelTensors, config, tensors);
  EXPECT_FIELDS(InferenceModel, members, codec);
  EXPECT_FIELDS(JobOptions, src, tgt, output, shard, resume, max_input_length, precision, batch,
                devices);
  EXPECT_FIELDS(TranslateOptions, search, split_sentences, split_language, tgt_file_prefix,
                replace_unk, phrase_table, with_score, report_align, gold_align, verbose,
                attn_debug, align_debug, report_time, alignment_layer, alignment_heads);
  EXPECT_FIELDS(VectorHead, first_row_only, dense, dense_tanh, normalize, max_tokens);
  EXPECT_FIELDS(InitScheme, uniform, unit_embeddings, gain);
  EXPECT_FIELDS(EvaluationOptions, hypotheses, references, tokenizer, lowercase);
  EXPECT_FIELDS(Evaluation, bleu, chrf, lines);
  EXPECT_FIELDS(Sentence, text, gap);
  EXPECT_FIELDS(OptimizerOptions, optim, learning_rate, decay_method, warmup_steps,
                learning_rate_decay, start_decay_steps, decay_steps, adam_beta1, adam_beta2,
                adam_eps, weight_decay, max_grad_norm);
  EXPECT_FIELDS(LearningOptions, label_smoothing, rdrop_alpha, rdrop_start_step, normalization,
                dropout, attention_dropout, activation_dropout, dropout_steps, average_decay,
                average_every, param_init, param_init_glorot, param_init_scaled, frozen);
  EXPECT_FIELDS(ShapeShorthands, encoder_type, decoder_type, layers, widths, multiquery);
  EXPECT_FIELDS(RunOptions, preset, seed, train_steps, valid_steps, valid_metrics, valid_samples,
                early_stopping, early_stopping_criteria, max_rollbacks, save_model, save_format,
                save_checkpoint_steps, keep_checkpoint, save_interval, max_time, resume, train_from,
                reset_optim, update_vocab, override_opts, model_dtype, fp16, loss_scale,
                micro_batch_tokens, report_every, tensorboard, tensorboard_log_dir);
  EXPECT_FIELDS(TrainOptions, run, data, samples, model, shorthands, optimizer, learning, devices);
  EXPECT_FIELDS(CheckReport, errors, survey, description, resumes_after_step, parameters,
                device_bytes, host_bytes, checkpoint_bytes, disk_bytes, free_disk_bytes);
  EXPECT_EQ(moved, "");
}

TEST(ReleasedApi, AFieldInTheMiddleWouldBeFound) {
  const struct { int first, inserted, second; } grown{};
  EXPECT_FALSE(begins_with(grown, grown.first, grown.second));
}

}  // namespace
}  // namespace onmt
