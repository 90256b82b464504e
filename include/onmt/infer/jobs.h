// The work of translate, score and embed on streams of lines.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "onmt/base/host_tensor.h"
#include "onmt/comm/devices.h"
#include "onmt/infer/engine.h"

// Each job streams lines through all devices, and writes its results in the order of the input.
namespace onmt {

class Shortlist;

// From an encoder's output to a sentence's vector.
struct VectorHead {
  bool first_row_only = false;  // rather than the mean
  // Optional: "weight" [outputs, width], and perhaps "bias", and "residual" [outputs, width], whose
  // product with the input is added after the tanh.
  TensorMap dense;
  bool dense_tanh = false;
  bool normalize = false;
  int max_tokens = 0;  // the model's own limit, if it has one
  int kept_dims = 0;   // if positive, the vector is cut to this many at the very end
};

struct ModelTensors {
  ModelConfig config;
  TensorMap tensors;
  std::string path;  // for messages
};

struct InferenceModel {
  std::vector<ModelTensors> members;  // several are an ensemble
  TextCodec codec;
  OptionValues defaults;  // of the options of `translate`
  bool from_opennmt_py = false;
  bool trained_in_bf16 = false;
  VectorHead head;
  std::shared_ptr<const Shortlist> shortlist;  // null if it has none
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
  std::string pair_file;  // for messages, if `src` and `tgt` are copies of its sides

  // `tgt_help` says what -tgt means to the command.
  void declare(OptionTable& table, const std::string& tgt_help);
  // Only `max_input_length`, `precision`, `batch` and `devices`; `declare` includes them.
  void declare_engine(OptionTable& table);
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
  bool copy_wordless = true;
  bool shortlist = true;  // use the model's, if it has one

  void declare(OptionTable& table);
  // Throws UserError for options that contradict each other.
  void validate(const JobOptions& job) const;
};

void run_translate(InferenceModel model, const JobOptions& job, TranslateOptions options);
void run_score(InferenceModel model, const JobOptions& job, bool normalize);
void run_embed(InferenceModel model, const JobOptions& job, const VectorHead& head,
               bool similarity);

}  // namespace onmt
