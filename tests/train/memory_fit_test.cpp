// What fits on a card, at the sizes of NLLB-200.
#include "train/step/memory_fit.h"

#include <gmock/gmock.h>

#include "train/step_rig.h"

namespace onmt {
namespace {

using ::testing::HasSubstr;

ModelConfig nllb_of_width(int width) {
  return {.src_vocab_size = 256206,
          .tgt_vocab_size = 256206,
          .enc_layers = 24,
          .dec_layers = 24,
          .hidden_size = width,
          .heads = 16,
          .transformer_ff = 8192,
          .add_qkvbias = true,
          .add_ffnbias = true,
          .share_embeddings = true,
          .share_decoder_embeddings = true,
          .position_encoding = true};
}

// Fine-tuning with an average, on cards that hold `gigabytes` of 10^9 bytes.
MemoryPlan fit_nllb(int width, const std::string& optimizer, const Words& lora, int cards,
                    std::size_t gigabytes) {
  const LearningOptions learning{.average_decay = 0.0005, .frozen = {.lora = {lora, 16}}};
  const Transformer model(nllb_of_width(width), learning.frozen);
  const std::size_t bytes = gigabytes * 1'000'000'000;
  return fit_memory(
      {.step = {model, 2, 2, 256, options_of<OptimizerOptions>({{"optim", {optimizer}}}), learning},
       .unsplit = {2048, 2048, 2048},
       .longest = 256,
       .last_step = 1000,
       .pretrained = true},
      {describe_gpu("the card", Precision::kFp16, bytes), cards, gpu_bytes_for_plan(bytes, cards)});
}

TEST(MemoryFit, AllOfNllb1300mTrainsOnOne24GbCardAndTheRefusalSaysHow) {
  EXPECT_GE(fit_nllb(1024, "adafactor", {}, 1, 24).limit.target_tokens, 1024);
  EXPECT_THAT([] { fit_nllb(1024, "adam", {}, 1, 24); },
              ::testing::ThrowsMessage<DeviceError>(::testing::AllOf(
                  HasSubstr("fit with -optim adafactor, or with -lora_layers all, or on "),
                  HasSubstr("such cards"))));
}

TEST(MemoryFit, Nllb3300mTrainsWithLoraOn16Gb) {
  const MemoryPlan plan = fit_nllb(2048, "adam", {"all"}, 1, 16);
  EXPECT_GE(plan.limit.target_tokens, 1024);
  EXPECT_LT(plan.parameter_bytes, 7.6e9);
}

TEST(MemoryFit, Nllb3300mTrainsInFullOnEight40GbCardsByShardingAtNeed) {
  const MemoryPlan plan = fit_nllb(2048, "adam", {}, 8, 40);
  EXPECT_TRUE(plan.sharded);
  EXPECT_EQ(plan.limit.target_tokens, 2048);
  EXPECT_FALSE(fit_nllb(1024, "adam", {}, 8, 40).sharded);
}

}  // namespace
}  // namespace onmt
