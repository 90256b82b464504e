// Declares and checks the options of translate, score and embed.
#include "onmt/base/error.h"
#include "onmt/infer/jobs.h"

namespace onmt {

void JobOptions::declare(OptionTable& table, const std::string& tgt_help) {
  table.group("Input and output");
  table.add("src", &src, "Source text, one sentence per line, perhaps compressed; - is stdin")
      .reads();
  table.add("tgt", &tgt, tgt_help).reads();
  table.add("output", &output, "Where the results go; - is stdout").writes(FileKind::kText);
  table.add("shard", &shard, "K/N: do only the Kth of N consecutive parts of the input, from 1");
  table.add_enum("resume", &resume, {"never", "auto"},
                 "With auto, keep the lines that -output already holds and continue after them");
  declare_engine(table);
}

void JobOptions::declare_engine(OptionTable& table) {
  constexpr int kShortestLimit = 8;
  table
      .add("max_input_length", &max_input_length,
           "Tokens beyond which translate splits a line, and score and embed cut it. The default "
           "is 256 for translate, and otherwise the model's own limit or 1024")
      .range(kShortestLimit, kMaxPositions - 1);
  batch.declare(table);
  devices.declare(table, DeviceUse::kInference);
  table
      .add("precision", &precision,
           "Arithmetic of the GEMMs. The default is fp32, except that a GPU translates in 16 bits "
           "unless the model is OpenNMT-py's")
      .choices({"", "fp32", "fp16", "bf16", "int8"});
}

void TranslateOptions::declare(OptionTable& table) {
  search.declare(table);
  table.group("Translation");
  table.add("shortlist", &shortlist,
            "Choose among the words that the model's shortlist gives for each sentence, if it has "
            "one; see `onmt shortlist`");
  table.add("split_sentences", &split_sentences,
            "Translate each line sentence by sentence, and join the results; the default for "
            "markup and documents");
  table.add("split_language", &split_language,
            "Language code whose abbreviations do not end a sentence");
  table.add("copy_wordless", &copy_wordless,
            "Copy a line or sentence that has no letter or digit, instead of translating it");
  table.add("tgt_file_prefix", &tgt_file_prefix, "Start each translation with its line of -tgt");
  table.add("replace_unk", &replace_unk,
            "Replace each unknown token by the source token that got the most attention");
  table
      .add("phrase_table", &phrase_table,
           "File of source|||target lines that -replace_unk looks such tokens up in")
      .reads();

  table.group("Reports");
  table.add("with_score", &with_score, "Append a tab and the score to each translation");
  table.add("report_align", &report_align, "Append ||| and source-target pairs of token indices");
  table.add("gold_align", &gold_align, "Align the source with -tgt instead of the translation");
  const auto unaligned = [this] { return !report_align; };
  table
      .add("alignment_layer", &alignment_layer,
           "Decoder layer whose attention is the alignment; negative counts from the end")
      .idle_if(unaligned, "without -report_align");
  table.add("alignment_heads", &alignment_heads, "Its heads that are averaged; 0 means all")
      .range(0)
      .idle_if(unaligned, "without -report_align");
  table.add("verbose", &verbose, "Log each sentence with its tokens and scores");
  table.add("attn_debug", &attn_debug, "Log each translation's attention to the source");
  table.add("align_debug", &align_debug, "Log each translation's alignment weights");
  table.add("report_time", &report_time, "Log the time taken and the tokens per second");
}

void TranslateOptions::validate(const JobOptions& job) const {
  search.validate();
  const auto refuse_if = [](bool wrong, const char* message) {
    if (wrong) throw UserError(message);
  };
  refuse_if(!phrase_table.empty() && !replace_unk, "-phrase_table needs -replace_unk");
  refuse_if(align_debug && !report_align, "-align_debug needs -report_align");
  refuse_if(gold_align && (!report_align || job.tgt.empty() || tgt_file_prefix),
            "-gold_align needs -report_align, and references in -tgt without -tgt_file_prefix");
  refuse_if(gold_align && replace_unk, "-gold_align cannot be combined with -replace_unk");
}

}  // namespace onmt
