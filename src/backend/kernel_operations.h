// The operations of Backend that every back end hands straight to a kernel.
#pragma once

// Each line has a function's name and its argument. Back ends write the others out, because they
// count GEMM work, choose between two providers of attention, or keep a table of rotations.
#define ONMT_KERNEL_OPERATIONS(ADD)                \
  ADD(embed, EmbedArgs)                            \
  ADD(embed_backward, EmbedBackwardArgs)           \
  ADD(add_norm, AddNormArgs)                       \
  ADD(add_norm_backward, AddNormBackwardArgs)      \
  ADD(activation, ActivationArgs)                  \
  ADD(activation_backward, ActivationBackwardArgs) \
  ADD(pool, PoolArgs)                              \
  ADD(cached_attention, CachedAttentionArgs)       \
  ADD(twin_loss, TwinLossArgs)                     \
  ADD(update, UpdateArgs)                          \
  ADD(sum_squares, SumSquaresArgs)                 \
  ADD(plan_update, PlanUpdateArgs)                 \
  ADD(combine, CombineArgs)                        \
  ADD(adafactor, AdafactorArgs)                    \
  ADD(shortlist_logits, ShortlistLogitsArgs)       \
  ADD(top_k, TopKArgs)                             \
  ADD(sample, SampleArgs)
