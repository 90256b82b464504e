// Text in, translations out: a loaded model on all of its devices, for any number of threads.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "onmt/documents/glossary.h"
#include "onmt/documents/marked_text.h"
#include "onmt/documents/placeholders.h"
#include "onmt/infer/jobs.h"

namespace onmt {

// A stretch of a line that is translated by itself: the whole line, a sentence, or part of one.
struct Segment {
  std::string text;        // trimmed, and without a language tag
  std::size_t offset = 0;  // of `text` in the line; 0 if that has tags, spans or terms
  EncodedLine encoded;
  bool copied = false;  // it has no words, and never reaches the model
};

struct SourceLine {
  std::string text;          // valid UTF-8, of at most kMaxLineBytes
  std::string prefix;        // the start of its translation, with TranslateOptions::tgt_file_prefix
  std::uint64_t number = 0;  // keys its random draws
  // Optional: gives the constraints of each segment that is not copied. It runs on the caller's
  // thread, and may change the segment's ids and tokens, within the limit of a segment.
  std::function<Constraints(Segment&)> constrain;
  // If not empty, it is translated instead of `text`: from read_markup, or a document's passage.
  MarkedText marked;
};

// One of the translations of a line.
struct Alternative {
  std::string text;
  double score = 0;  // the mean over the segments
  // With `report_align`: sorted (source token, target token), counted over the whole line.
  std::vector<std::pair<std::size_t, std::size_t>> links;
  Tokens tokens;      // with `report_align`, `verbose`, `attn_debug` or `replace_unk`
  MarkedText marked;  // for a SourceLine that is `marked`; `text` is then its plain_text
};

struct Translation {
  // `n_best` of them, best first. A blank line's are empty, and a failed line has none.
  std::vector<Alternative> alternatives;
  std::string failure;
  // What looks wrong. They never quote the text, and complete "FILE, line N: ".
  std::vector<std::string> warnings;
  std::vector<Doubt> doubts;           // about the source, which they may quote
  std::vector<Segment> segments;       // none for a blank line
  std::vector<Hypotheses> hypotheses;  // of each segment; without tokens if it was copied
  // Terms, spans and numbers that the best alternative lacks or may have misplaced. Like
  // `warnings`, but they quote.
  std::vector<std::string> misses;
};

// What the lines of one call share.
struct TranslationOrder {
  TranslateOptions options;  // begin with Translator::defaults; `phrase_table` is not read again
  int priority = 0;          // see Request::priority
  // Replaces the model's codec, with other language tags say. The vocabularies must be the same.
  std::optional<TextCodec> codec;
  // What these find in a line is in its translation. Neither goes with `report_align`.
  Protection protection;
  std::shared_ptr<const Glossary> glossary;
};

// Which engine a blocking call uses.
struct EngineChoice {
  int place = 0;           // of a GPU or core, if that is free
  bool all_cores = false;  // on the CPU, the engine that spreads each step over them
};

class EnginePool;
class Dispatcher;
class TextStage;
struct SearchBundle;

// Lines that have been submitted. It may outlive the translator, and destroying it cancels them.
class PendingTranslation {
 public:
  PendingTranslation(PendingTranslation&&) noexcept;
  PendingTranslation& operator=(PendingTranslation&&) noexcept;
  ~PendingTranslation();

  // Whether `get` would return at once, after waiting at most this long.
  bool wait_for(std::chrono::milliseconds time) const;
  // Any thread may call it. Lines that are not finished fail.
  void cancel();
  // Waits for all lines. Call it once.
  std::vector<Translation> get();

 private:
  friend class Translator;
  PendingTranslation(std::unique_ptr<TextStage> stage, std::shared_ptr<SearchBundle> searches);

  std::unique_ptr<TextStage> stage_;
  std::shared_ptr<SearchBundle> searches_;
};

// All functions are thread-safe. A line that cannot be translated fails alone, in its Translation;
// options that are wrong throw UserError.
class Translator {
 public:
  // Of `job` it reads what JobOptions::declare_engine declares. No call can have a longer
  // `max_length` than `defaults`. Translators in one process should share their `devices`, which
  // are otherwise opened from `job`. Throws UserError or DeviceError.
  Translator(InferenceModel model, const JobOptions& job, TranslateOptions defaults,
             std::shared_ptr<Devices> devices = nullptr);
  // Lines that are not finished fail.
  ~Translator();
  Translator(const Translator&) = delete;
  Translator& operator=(const Translator&) = delete;

  // Throws the UserError that the constructor would for these options, without opening a device.
  static void check(const InferenceModel& model, const JobOptions& job,
                    const TranslateOptions& defaults);

  const TextCodec& codec() const;
  const TranslateOptions& defaults() const;

  // Encodes the lines on this thread, and adds them to the batches that threads of the translator
  // run. One of those calls `on_done`, which must be quick, when `get` would not wait; so may
  // this call or `cancel`.
  PendingTranslation submit(std::span<const SourceLine> lines, const TranslationOrder& order,
                            std::function<void()> on_done = {});

  // Runs the lines on this thread, with an engine to themselves. Their batches, and so their
  // rounding, depend on nothing else.
  std::vector<Translation> translate(std::span<const SourceLine> lines,
                                     const TranslationOrder& order, EngineChoice engine = {});

  // For the jobs of this module.
  EnginePool& engines();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace onmt
