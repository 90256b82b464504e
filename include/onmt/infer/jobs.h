// The work of translate, score and embed on streams of lines.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "onmt/base/host_tensor.h"
#include "onmt/comm/devices.h"
#include "onmt/infer/engine.h"

// The work of the commands translate, score and embed: each streams lines through all devices and
// writes its results in the order of the input.
namespace onmt {

struct ModelTensors {
  ModelConfig config;
  TensorMap tensors;
};

struct InferenceModel {
  std::vector<ModelTensors> members;  // several are an ensemble
  TextCodec codec;
};

enum class ResumeOutput : std::uint8_t { kNever, kAuto };

// What the three jobs have in common. Fields are named after their options.
struct JobOptions {
  std::string src = "-";
  std::string tgt;
  std::string output = "-";
  std::string shard;
  ResumeOutput resume = ResumeOutput::kNever;
  int max_input_length = 0;
  std::string precision;
  BatchLimit batch;
  DeviceOptions devices;

  // `tgt_help` says what -tgt means to the command.
  void declare(OptionTable& table, const std::string& tgt_help);
};

struct TranslateOptions {
  SearchOptions search;
  bool split_sentences = false;
  std::string split_language = "en";
  bool tgt_file_prefix = false;
  bool replace_unk = false;
  std::string phrase_table;
  bool with_score = false;
  bool report_align = false;
  bool gold_align = false;
  bool verbose = false;
  bool attn_debug = false;
  bool align_debug = false;
  bool report_time = false;
  int alignment_layer = AttentionWanted{}.alignment_layer;
  int alignment_heads = AttentionWanted{}.alignment_heads;

  void declare(OptionTable& table);
  // Throws UserError for options that contradict each other.
  void validate(const JobOptions& job) const;
};

// From an encoder's output to a sentence's vector.
struct VectorHead {
  bool first_row_only = false;  // rather than the mean
  TensorMap dense;              // optional: "weight" [outputs, width] and perhaps "bias"
  bool dense_tanh = false;
  bool normalize = false;
  int max_tokens = 0;  // the model's own limit, if it has one
};

void run_translate(InferenceModel model, const JobOptions& job, TranslateOptions options);
void run_score(InferenceModel model, const JobOptions& job, bool normalize);
void run_embed(InferenceModel model, const JobOptions& job, const VectorHead& head,
               bool similarity);

}  // namespace onmt
