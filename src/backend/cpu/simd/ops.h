// The operations of Backend, as compiled for one instruction set.
#pragma once

#include "backend/cpu/simd/vector.h"

ONMT_SIMD_BEGIN

void run(Context& context, const GemmArgs& args);
void run(Context& context, const EmbedArgs& args);
void run(Context& context, const EmbedBackwardArgs& args);
void run(Context& context, const AddNormArgs& args);
void run(Context& context, const AddNormBackwardArgs& args);
void run(Context& context, const ActivationArgs& args);
void run(Context& context, const ActivationBackwardArgs& args);
void run(Context& context, const PoolArgs& args);
void run(Context& context, const AttentionArgs& args);
void run(Context& context, const AttentionBackwardArgs& args);
void run(Context& context, const CachedAttentionArgs& args);
void run(Context& context, const OutputLossArgs& args);
void run(Context& context, const TwinLossArgs& args);
void run(Context& context, const UpdateArgs& args);
void run(Context& context, const SumSquaresArgs& args);
void run(Context& context, const PlanUpdateArgs& args);
void run(Context& context, const CombineArgs& args);
void run(Context& context, const AdafactorArgs& args);
void run(Context& context, const ShortlistLogitsArgs& args);
void run(Context& context, const TopKArgs& args);
void run(Context& context, const SampleArgs& args);

ONMT_SIMD_END
