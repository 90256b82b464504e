// One model in memory, which translates the requests of many threads in shared batches.
#include "serve/models/loaded_model.h"

#include <fmt/core.h>
#include <unicode/locid.h>

#include <deque>
#include <set>

#include "onmt/base/log.h"
#include "onmt/base/parallel.h"
#include "onmt/infer/loading.h"
#include "onmt/text/idle_transforms.h"
#include "onmt/text/line_reader.h"
#include "serve/http/message.h"

namespace onmt {
namespace {

// Requests of up to a paragraph come first, then those of up to some pages, and then documents.
constexpr std::size_t kParagraphBytes = 1024;
constexpr std::size_t kPagesBytes = std::size_t{32} << 10;
// A window, the text that is submitted at once, holds a few batches of ordinary sentences.
constexpr std::size_t kWindowBytesPerCore = 4096;
constexpr std::size_t kWindowBytesPerGpu = std::size_t{128} << 10;
// With two, the second window keeps the batches full while the first finishes.
constexpr std::size_t kWindowsInFlight = 2;
constexpr std::size_t kMostCachedCodecs = 32;

std::size_t window_bytes(const Devices& devices, const JobOptions& job) {
  if (devices.on_gpu()) return kWindowBytesPerGpu * devices.local_count();
  return kWindowBytesPerCore * (job.devices.threads > 0 ? job.devices.threads : available_cores());
}

// The CPU would go on reading fp32 tensors from the mapped file, which `cp` may overwrite.
InferenceModel detached_from_files(InferenceModel model, bool needed) {
  for (ModelTensors& member : model.members) {
    for (auto& [name, tensor] : member.tensors) {
      if (!needed || !tensor.is_mapped() || tensor.dtype != DType::kF32) continue;
      tensor = HostTensor::from_floats(tensor.shape, tensor.floats());
    }
  }
  return model;
}

std::set<std::string> idle_given_options(const OptionTable& table) {
  std::set<std::string> names;
  for (const Option& option : table.options()) {
    if (table.given(option.name()) && option.why_idle()) names.insert(option.name());
  }
  return names;
}

// `onmt translate` reports these faults at its first line, but a server must do so at its start.
void check_documents(const ServedModelOptions& options, const TextCodec& codec) {
  const DocumentOptions& documents = options.documents;
  if (!documents.glossary.empty()) codec.require_languages();
  if (options.translate.report_align &&
      (documents.protect || !documents.protect_pattern.empty() || !documents.glossary.empty())) {
    throw UserError("-report_align cannot go with -protect, -protect_pattern or -glossary");
  }
}

// Waits for a window, and keeps only what a response needs.
void collect(PendingTranslation& pending, const std::stop_token& left, bool with_alignments,
             std::vector<Translation>& translations) {
  const std::stop_callback cancel(left, [&] { pending.cancel(); });
  std::vector<Translation> window = pending.get();
  if (left.stop_requested()) throw HttpError(HttpStatus::kClientLeft, "The client has left");
  for (Translation& line : window) {
    if (!line.failure.empty()) {
      // Without segments it never reached the model.
      if (line.segments.empty()) throw invalid_request("a line is refused: " + line.failure);
      throw HttpError(HttpStatus::kInternalError, "Cannot translate text: " + line.failure);
    }
    if (!with_alignments) {
      line.segments = std::vector<Segment>();
      line.hypotheses = std::vector<Hypotheses>();
    }
    translations.push_back(std::move(line));
  }
}

}  // namespace

OpenedModel::OpenedModel(const ServedModel& spec, bool warn) {
  OptionTable table;
  options.declare(table);
  for (const auto& [name, words] : spec.options) table.set(name, words);
  // These are idle whatever the model is, and the command has already warned of them.
  const std::set<std::string> idle_anyway = idle_given_options(table);
  model = load_inference_model(spec.files, given_text_options(table), options.adapter);
  require_decoders(model);
  const bool as_opennmt_py = !spec.place.empty();
  offer_model_defaults(model, table, as_opennmt_py);
  if (as_opennmt_py) table.offer("copy_wordless", {"false"}, OptionSource::kImplied);
  options.translate.validate(options.job);
  check_documents(options, model.codec);
  order = options.documents.order(options.translate, model.codec);
  facts = std::make_shared<ModelFacts>(ModelFacts{
      {model.codec, spec.id}, options.translate.search, default_translate_options(model).search});
  if (!warn) return;
  declare_idle_transforms(table, model.codec.recipe());
  table.at("shortlist").idle_if([this] { return !model.shortlist; }, "for a model without one");
  for (const std::string& name : idle_given_options(table)) {
    if (idle_anyway.contains(name)) continue;
    log::warning(
        fmt::format("Model {}: -{} has no effect {}", spec.id, name, *table.at(name).why_idle()));
  }
}

LoadedModel::LoadedModel(const ServedModel& spec, OpenedModel opened,
                         const std::shared_ptr<Devices>& devices)
    : given_(spec.options),
      protect_(opened.options.documents.protect),
      order_(std::move(opened.order)),
      patterns_only_(false, opened.options.documents.protect_pattern),
      with_placeholders_(true, opened.options.documents.protect_pattern),
      window_bytes_(window_bytes(*devices, opened.options.job)),
      translator_(detached_from_files(std::move(opened.model),
                                      !devices->on_gpu() && !opened.options.map_weights),
                  opened.options.job, opened.options.translate, devices) {
  Sided<std::string> any_languages;
  for (const Side side : kSides) {
    const Words& codes = translator_.codec().languages().codes[side];
    if (!codes.empty()) any_languages[side] = codes.front();
  }
  TranslationOrder probe = order_for(any_languages, false);
  probe.glossary = nullptr;
  probe.options.search = {.beam_size = 1, .max_length = 2};
  const std::vector<SourceLine> word = {{"a"}};
  const std::string failure = translator_.submit(word, std::move(probe)).get().front().failure;
  if (!failure.empty()) throw UserError(spec.files.front() + ": " + failure);
}

bool LoadedModel::protects(InputFormat format) const {
  return given_.contains("protect") ? protect_ : format != InputFormat::kText;
}

TranslationOrder LoadedModel::order_for(const Sided<std::string>& languages, bool protect) {
  TranslationOrder prose = order_;
  prose.protection = protect ? with_placeholders_ : patterns_only_;
  TranslateOptions& options = prose.options;
  options.report_align = options.tgt_file_prefix = false;
  options.search.n_best = 1;
  if (!given_.contains("split_sentences")) options.split_sentences = true;
  if (!given_.contains("copy_wordless")) options.copy_wordless = true;
  if (!given_.contains("split_language") && !languages.source.empty()) {
    options.split_language = icu::Locale::createCanonical(languages.source.c_str()).getLanguage();
  }
  if (translator_.codec().languages().marks != LanguageMarks::kNone) {
    prose.codec = codec_for(languages);
    // The server's glossary is for the languages of its options.
    const Sided<std::string>& marks = translator_.codec().chosen_languages().marks;
    for (const Side side : kSides) {
      if (prose.codec->chosen_languages().marks[side] != marks[side]) prose.glossary = nullptr;
    }
  }
  return prose;
}

TextCodec LoadedModel::codec_for(const Sided<std::string>& languages) {
  const std::pair key(languages.source, languages.target);
  const std::lock_guard lock(mutex_);
  if (const auto found = codecs_.find(key); found != codecs_.end()) return found->second;
  if (codecs_.size() == kMostCachedCodecs) codecs_.clear();
  return codecs_.emplace(key, translator_.codec().with_languages(languages)).first->second;
}

std::vector<Translation> LoadedModel::translate(const std::vector<SourceLine>& lines,
                                                TranslationOrder order,
                                                const std::stop_token& left) {
  for (const SourceLine& line : lines) {
    if (std::max(text_bytes({&line, 1}), line.prefix.size()) <= kMaxLineBytes) continue;
    throw invalid_request(fmt::format("a line exceeds the limit of {} bytes", kMaxLineBytes));
  }
  const std::size_t total = text_bytes(lines);
  order.priority = total <= kParagraphBytes ? 2 : total <= kPagesBytes ? 1 : 0;
  std::vector<Translation> translations;
  std::deque<PendingTranslation> windows;
  for (auto next = lines.begin(); next != lines.end() || !windows.empty();) {
    if (next == lines.end() || windows.size() == kWindowsInFlight) {
      collect(windows.front(), left, order.options.report_align, translations);
      windows.pop_front();
      continue;
    }
    const auto first = next;
    for (std::size_t bytes = 0; next != lines.end() && bytes < window_bytes_; ++next) {
      bytes += text_bytes({next, 1}) + 1;
    }
    windows.push_back(translator_.submit({first, next}, order));
  }
  return translations;
}

std::size_t text_bytes(std::span<const SourceLine> lines) {
  std::size_t bytes = 0;
  for (const SourceLine& line : lines) {
    bytes += line.text.size();
    for (const Piece& piece : line.marked) bytes += piece.text.size();
  }
  return bytes;
}

}  // namespace onmt
