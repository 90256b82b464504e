// The place in the training data from which a run resumes.
#include "data/loader/cursor.h"

#include <fmt/core.h>

#include <sstream>

#include "onmt/base/error.h"

namespace onmt {
namespace {

constexpr std::string_view kCursorFormat = "v1";
constexpr std::int64_t kMostEpochs = std::int64_t{1} << 40;

}  // namespace

Cursor Cursor::next_window() const {
  if (end == epoch_pairs) return {.epoch = epoch + 1, .epoch_pairs = epoch_pairs};
  return {.epoch = epoch, .epoch_pairs = epoch_pairs, .begin = end, .end = end};
}

std::string Cursor::text() const {
  std::string text =
      fmt::format("{} {} {} {} {} {}", kCursorFormat, epoch, epoch_pairs, begin, end, cuts.size());
  for (const auto& [recipe, taken] : cuts) {
    text += fmt::format(" {} {} {} {}", static_cast<int>(recipe.unit), recipe.size, recipe.multiple,
                        taken);
  }
  return text;
}

Cursor Cursor::parse(const std::string& text) {
  std::istringstream words(text);
  Cursor cursor;
  std::string format;
  std::size_t cuts = 0;
  words >> format >> cursor.epoch >> cursor.epoch_pairs >> cursor.begin >> cursor.end >> cuts;
  bool sound = format == kCursorFormat && cursor.epoch >= 0 && cursor.epoch < kMostEpochs &&
               cursor.begin >= 0 && cursor.begin <= cursor.end &&
               cursor.end <= cursor.epoch_pairs && cursor.begin < cursor.epoch_pairs;
  while (sound && words && cursor.cuts.size() < cuts) {
    auto& [recipe, taken] = cursor.cuts.emplace_back();
    int unit = 0;
    words >> unit >> recipe.size >> recipe.multiple >> taken;
    recipe.unit = static_cast<BatchRecipe::Unit>(unit);
    sound = unit >= 0 && recipe.unit <= BatchRecipe::Unit::kUpdateTokens && recipe.size > 0 &&
            recipe.multiple > 0 && taken >= 0;
  }
  if (!sound || !words) {
    throw UserError(fmt::format(
        "the checkpoint's data position '{:.80}' is damaged or from a newer version", text));
  }
  return cursor;
}

}  // namespace onmt
