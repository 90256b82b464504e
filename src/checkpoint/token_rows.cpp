// Moves the weights that have a row for each token to another vocabulary.
#include "onmt/checkpoint/token_rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "checkpoint/mapped_tensor.h"
#include "onmt/base/log.h"
#include "onmt/base/paths.h"
#include "onmt/model/tensor_names.h"
#include "onmt/text/line_reader.h"
#include "onmt/text/scripts.h"
#include "onmt/text/unicode.h"

namespace onmt {
namespace {

// A tensor's rows, read by token.
class TokenTable {
 public:
  TokenTable(const HostTensor& tensor, const Vocabulary& vocabulary)
      : tensor_(tensor), vocabulary_(vocabulary), width_(tensor.elements() / vocabulary.size()) {}

  std::size_t row_bytes() const { return width_ * size_of(tensor_.dtype); }
  std::string_view row(TokenId id) const {
    return tensor_.bytes().substr(id * row_bytes(), row_bytes());
  }

  std::vector<float> first_row(const FirstValue& first, Random* noise) {
    if (mean_.empty()) measure();
    std::vector<TokenId> like;
    for (const std::string& token : first.like) like.push_back(vocabulary_.find(token));
    std::erase(like, kNoToken);
    std::vector<float> values = like.empty() ? mean_ : mean_of(like);
    for (std::size_t col = 0; noise != nullptr && col < width_; ++col) {
      const auto unit = static_cast<float>((noise->uniform() - 0.5) * std::sqrt(12.0));
      values[col] += first.noise * spread_[col] * unit;
    }
    return values;
  }

 private:
  std::vector<float> floats(TokenId id) const {
    std::vector<float> values(width_);
    to_floats(row(id).data(), tensor_.dtype, values.data(), width_);
    return values;
  }

  std::vector<float> mean_of(const std::vector<TokenId>& ids) const {
    std::vector<float> mean(width_);
    for (const TokenId id : ids) {
      const std::vector<float> values = floats(id);
      for (std::size_t col = 0; col < width_; ++col) mean[col] += values[col];
    }
    for (float& value : mean) value /= static_cast<float>(ids.size());
    return mean;
  }

  // Each column's mean and standard deviation, from a sample of the rows.
  void measure() {
    constexpr int kSampleRows = 4096;
    std::vector<TokenId> sample;
    const int step = ceil_div(vocabulary_.size(), kSampleRows);
    for (TokenId id = 0; id < vocabulary_.size(); id += step) sample.push_back(id);
    mean_ = mean_of(sample);
    spread_.assign(width_, 0);
    for (const TokenId id : sample) {
      const std::vector<float> values = floats(id);
      for (std::size_t col = 0; col < width_; ++col) {
        spread_[col] += (values[col] - mean_[col]) * (values[col] - mean_[col]);
      }
    }
    for (float& value : spread_) value = std::sqrt(value / static_cast<float>(sample.size()));
  }

  const HostTensor& tensor_;
  const Vocabulary& vocabulary_;
  std::size_t width_;
  std::vector<float> mean_, spread_;
};

// Only an embedding gets noise: output rows are told apart by their targets.
HostTensor moved_rows(const std::string& name, const HostTensor& tensor, const Vocabulary& from,
                      const Vocabulary& to, const FirstValues& first_values,
                      std::vector<int>& unset) {
  const bool is_embedding = name == kSourceEmbedding || name == kTargetEmbedding;
  TokenTable table(tensor, from);
  std::string bytes(to.size() * table.row_bytes(), '\0');
  for (TokenId id = 0; id < to.size(); ++id) {
    const std::string& token = to.token(id);
    char* row = &bytes[id * table.row_bytes()];
    if (const TokenId old_id = from.find(token); old_id != kNoToken) {
      std::ranges::copy(table.row(old_id), row);
    } else if (const auto first = first_values.find(token); first != first_values.end()) {
      Random noise(stable_hash(token), name);
      const std::vector<float> values =
          table.first_row(first->second, is_embedding ? &noise : nullptr);
      from_floats(values.data(), row, tensor.dtype, values.size());
    } else {
      unset.push_back(id);
    }
  }
  if (tensor.is_mapped()) release_pages(tensor.bytes());
  Shape shape = tensor.shape;
  shape[0] = to.size();
  return owned_tensor(std::move(bytes), std::move(shape), tensor.dtype);
}

// The share that each word has in the start of a file.
std::map<std::string, double> word_shares(const std::string& path) {
  constexpr std::size_t kSampleWords = 20'000;
  Words words;
  LineReader lines(path);
  for (std::string_view line; words.size() < kSampleWords && lines.next(line);) {
    for (const std::string_view word : find_words(line)) words.push_back(to_lower(word));
  }
  std::map<std::string, double> shares;
  for (const std::string& word : words) shares[word] += 1 / static_cast<double>(words.size());
  return shares;
}

// Texts of one language have their frequent words in common, and those of two languages share
// little but names and numbers. A pipe cannot be read again, so it counts as another language.
bool seem_one_language(const Words& paths) {
  constexpr double kLeastCommonShare = 0.2;
  if (std::ranges::count(paths, "-") > 0 || !std::ranges::all_of(paths, is_file)) return false;
  const std::map<std::string, double> first = word_shares(paths.front());
  return std::all_of(paths.begin() + 1, paths.end(), [&](const std::string& path) {
    double common = 0;
    for (const auto& [word, share] : word_shares(path)) {
      common += std::min(share, value_or_empty(first, word));
    }
    return common >= kLeastCommonShare;
  });
}

}  // namespace

UnsetRows move_token_rows(TensorMap& weights, const TextCodec& from, const TextCodec& to,
                          const FirstValues& first_values) {
  UnsetRows unset;
  for (const std::string name :
       {kSourceEmbedding, kTargetEmbedding, kGeneratorWeight, kGeneratorBias}) {
    const Side side = name == kSourceEmbedding ? Side::kSource : Side::kTarget;
    if (!weights.contains(name) || from.vocabulary(side) == to.vocabulary(side)) continue;
    std::vector<int> rows;
    weights[name] = moved_rows(name, weights[name], from.vocabulary(side), to.vocabulary(side),
                               first_values, rows);
    if (!rows.empty()) unset[name] = std::move(rows);
  }
  return unset;
}

void log_trimming(const TextCodec& from, const TextCodec& to) {
  for (const Side side : kSides) {
    log::info(fmt::format("The {}vocabulary is trimmed from {} tokens to {}",
                          to.shares_vocabulary() ? "" : side_name(side) + " ",
                          from.vocabulary(side).size(), to.vocabulary(side).size()));
    if (to.shares_vocabulary()) return;
  }
}

void trim_model(Checkpoint& checkpoint, const TrimOptions& options) {
  if (options.trim_text.empty()) {
    throw UserError(
        "-trim_vocab needs -trim_text, with text in the source and the target language");
  }
  const TextCodec whole = TextCodec::from_blobs(checkpoint.text);
  const TextCodec trimmed = trim_codec(whole, UsedTokens(whole), options);
  if (options.trim_text.size() == 1) {
    log::warning(
        "-trim_text names one file. Unless it holds both the source and the target language, the "
        "trimmed model will not translate");
  } else if (seem_one_language(options.trim_text)) {
    log::warning(
        "The files of -trim_text seem to be in one language. Unless they hold both the source and "
        "the target language, the trimmed model will not translate");
  }
  move_token_rows(checkpoint.weights, whole, trimmed);
  log_trimming(whole, trimmed);
  checkpoint.text = trimmed.to_blobs();
  checkpoint.model.src_vocab_size = trimmed.vocabulary(Side::kSource).size();
  checkpoint.model.tgt_vocab_size = trimmed.vocabulary(Side::kTarget).size();
  checkpoint.training.reset();
  if (!std::exchange(checkpoint.shortlist, {}).empty()) {
    log::warning(
        "The model's shortlist does not fit the trimmed vocabulary; `onmt shortlist` makes a new "
        "one");
  }
}

}  // namespace onmt
