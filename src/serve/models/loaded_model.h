// One model in memory, which translates the requests of many threads in shared batches.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <vector>

#include "onmt/infer/translator.h"
#include "onmt/serve/serve.h"
#include "serve/models/language_pairs.h"

namespace onmt {

// What the server knows of a model, also while that is not loaded.
struct ModelFacts {
  ModelLanguages languages;
  SearchOptions search;      // with the user's options
  SearchOptions own_search;  // without them
};

// A model's files, read and checked against its options but not yet on a device.
struct OpenedModel {
  // Throws UserError. With `warn`, it logs the options that this model makes idle.
  OpenedModel(const ServedModel& spec, bool warn);

  InferenceModel model;
  ServedModelOptions options;
  TranslationOrder order;  // with those options, and their patterns and glossary
  std::shared_ptr<const ModelFacts> facts;
};

class LoadedModel {
 public:
  // Translates one word as a test, so that a model that gives NaN is never served. Throws
  // UserError, DeviceError or RunError.
  LoadedModel(const ServedModel& spec, OpenedModel opened, const std::shared_ptr<Devices>& devices);

  // With the model's options and the languages that they choose.
  const TranslationOrder& order() const { return order_; }
  // The order for running text, which is split into sentences unless the user has said otherwise.
  // `languages` are the model's own codes. Throws UserError.
  TranslationOrder order_for(const Sided<std::string>& languages, bool protect);
  // What -protect says for this format.
  bool protects(InputFormat format) const;

  // Sets the order's priority by the amount of text. Long text is submitted a window at a time, so
  // documents take turns and the engines' queues stay short. Throws UserError for wrong options,
  // and HttpError if the client has left or a line fails.
  std::vector<Translation> translate(const std::vector<SourceLine>& lines, TranslationOrder order,
                                     const std::stop_token& left);

 private:
  TextCodec codec_for(const Sided<std::string>& languages);

  OptionValues given_;
  bool protect_;
  TranslationOrder order_;
  Protection patterns_only_;
  Protection with_placeholders_;
  std::size_t window_bytes_;
  Translator translator_;
  std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, TextCodec> codecs_;
};

std::size_t text_bytes(std::span<const SourceLine> lines);

}  // namespace onmt
