// Translates the plain text, HTML or file of a request to LibreTranslate's routes.
#include "serve/routes/text_request.h"

#include <fmt/core.h>

#include "onmt/text/byte_stream.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

constexpr std::size_t kMostWarnings = 20;
// Reading a document takes about 200 bytes for each line or tag, before its passages are known.
constexpr std::size_t kMostLinesAndTags = 5 * kMaxRequestLines;
constexpr std::size_t kMostRequestTerms = 10'000;

std::shared_ptr<const Glossary> glossary_of(const Json& field) {
  const auto malformed = [] {
    return invalid_request("glossary must be an object of strings, or lines of source TAB target");
  };
  auto glossary = std::make_shared<Glossary>();
  std::size_t count = 0;
  const auto add = [&](std::string_view source, std::string_view target) {
    if (++count > kMostRequestTerms) {
      throw invalid_request(
          fmt::format("glossary exceeds the limit of {} terms", kMostRequestTerms));
    }
    glossary->add(source, target);
  };
  if (field.is_string()) {
    std::string_view text = without_byte_order_marks(field.get_ref<const std::string&>());
    while (!text.empty()) {
      const std::string_view line = trim(pop_until(text, '\n'));
      if (line.empty()) continue;
      if (std::ranges::count(line, '\t') != 1) throw malformed();
      add(line.substr(0, line.find('\t')), line.substr(line.find('\t') + 1));
    }
    return glossary;
  }
  if (!field.is_object()) throw malformed();
  for (const auto& [source, target] : field.items()) {
    if (!target.is_string()) throw malformed();
    add(source, target.get_ref<const std::string&>());
  }
  return glossary;
}

void add_warnings(const Translation& line, std::uint64_t number, Words& warnings) {
  const auto add = [&](const std::string& warning) {
    if (warnings.size() >= kMostWarnings) return;
    warnings.push_back(fmt::format("line {}: {}", number, warning));
  };
  for (const std::string& warning : line.warnings) add(warning);
  for (const std::string& miss : line.misses) add(miss);
  for (const Doubt& doubt : line.doubts) add(doubt.message);
}

std::vector<TextResult> untranslated(const std::vector<std::string_view>& texts) {
  std::vector<TextResult> results(texts.size());
  for (std::size_t i = 0; i < texts.size(); ++i) results[i].ranks.emplace_back(texts[i]);
  return results;
}

void refuse_too_many_tags(const std::vector<std::string_view>& texts) {
  std::size_t count = 0;
  for (const std::string_view text : texts) {
    count += std::ranges::count(text, '\n') + std::ranges::count(text, '<');
  }
  if (count <= kMostLinesAndTags) return;
  throw invalid_request(fmt::format("request ({}) exceeds the limit of lines and tags ({})", count,
                                    kMostLinesAndTags));
}

// The document readers would unpack a compressed upload, and no limit applies to its unpacked size.
void refuse_compressed(std::string_view bytes, const std::string& name) {
  ByteStream stream(name, bytes);
  while (!stream.ended() && !stream.is_compressed() && stream.read_piece().empty()) {
  }
  if (stream.is_compressed()) throw invalid_request("the file is compressed; send it unpacked");
}

}  // namespace

TextRequest::TextRequest(const RouteCall& call, InputFormat format, int alternatives)
    : call_(call), codes_{call.text("source"), call.text("target")} {
  const LanguageCatalogue catalogue = call.server.models.languages();
  if (codes_.source == codes_.target && needs_no_translation(catalogue, codes_.source)) return;
  const auto [model_id, languages] = find_language_pair(catalogue, codes_);
  codes_ = {languages.source.code, languages.target.code};
  target_language_ = languages.target.own;
  LoadedModel& model = *lease_.emplace(call.server.models.acquire(model_id)).model;
  order_ = model.order_for({languages.source.own, languages.target.own},
                           call.flag("protect", model.protects(format)));
  if (call.fields.contains("glossary")) order_.glossary = glossary_of(call.fields["glossary"]);
  SearchOptions& search = order_.options.search;
  search.n_best = alternatives + 1;
  search.beam_size = std::max(search.beam_size, search.n_best);
}

std::vector<TextResult> TextRequest::plain(const std::vector<std::string_view>& texts) const {
  if (!lease_) return untranslated(texts);
  std::vector<SourceLine> lines;
  std::vector<std::size_t> text_of_line;
  for (std::size_t i = 0; i < texts.size(); ++i) {
    std::size_t number = 0;
    for (const std::string_view line : split(texts[i], "\n")) {
      lines.push_back({.text = std::string(without_byte_order_marks(line)), .number = number++});
      text_of_line.push_back(i);
    }
  }
  const std::vector<Translation> translations = call_.translate(*lease_, lines, order_);
  std::vector<TextResult> results(texts.size(), {Words(order_.options.search.n_best)});
  for (std::size_t i = 0; i < lines.size(); ++i) {
    TextResult& result = results[text_of_line[i]];
    for (std::size_t rank = 0; rank < result.ranks.size(); ++rank) {
      if (lines[i].number > 0) result.ranks[rank] += '\n';
      result.ranks[rank] +=
          with_margins_of(lines[i].text, trim(translations[i].alternatives[rank].text));
    }
    add_warnings(translations[i], lines[i].number + 1, result.warnings);
  }
  return results;
}

// A byte-order mark tells the reader that the text is UTF-8 by now, whatever its <meta> says.
std::vector<TextResult> TextRequest::html(const std::vector<std::string_view>& texts) const {
  if (!lease_) return untranslated(texts);
  refuse_too_many_tags(texts);
  std::vector<std::unique_ptr<Document>> pages(texts.size());
  for (std::size_t i = 0; i < texts.size(); ++i) {
    pages[i] =
        read_document(std::string(kUtf8ByteOrderMark).append(without_byte_order_marks(texts[i])),
                      "q", InputFormat::kHtml);
  }
  std::vector<TextResult> results = documents(pages);
  for (TextResult& result : results) {
    for (std::string& page : result.ranks) page.erase(0, kUtf8ByteOrderMark.size());
  }
  return results;
}

TextResult TextRequest::file(std::string_view bytes, const std::string& name) const {
  if (!lease_) return untranslated({bytes}).front();
  refuse_compressed(bytes, name);
  refuse_too_many_tags({bytes});
  std::vector<std::unique_ptr<Document>> one;
  const Document& document =
      *one.emplace_back(read_document(bytes, name, InputFormat::kAuto, target_language_));
  TextResult result = std::move(documents(one).front());
  const Sided<std::string> declared{document.source_language(), document.target_language()};
  for (const Side side : kSides) {
    if (declared[side].empty() || is_same_language(declared[side], codes_[side])) continue;
    result.warnings.push_back(fmt::format("{} declares the language {}, where the request has {}",
                                          name, declared[side], codes_[side]));
  }
  return result;
}

std::vector<TextResult> TextRequest::documents(
    const std::vector<std::unique_ptr<Document>>& documents) const {
  std::size_t characters = 0;
  std::size_t passages = 0;
  for (const auto& document : documents) {
    passages += document->passages().size();
    for (const Passage& passage : document->passages()) {
      characters += count_code_points(plain_text(passage.text));
    }
  }
  call_.check_size(characters, passages);
  std::vector<SourceLine> lines;
  for (const auto& document : documents) {
    std::ranges::move(source_lines(*document), std::back_inserter(lines));
  }
  std::vector<Translation> translations = call_.translate(lease_.value(), lines, order_);
  auto translation = translations.begin();
  std::vector<TextResult> results;
  for (const auto& document : documents) {
    TextResult& result = results.emplace_back(TextResult{{}, document->warnings()});
    std::vector<std::vector<MarkedText>> ranks(order_.options.search.n_best);
    for (const Passage& passage : document->passages()) {
      for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
        ranks[rank].push_back(std::move(translation->alternatives[rank].marked));
      }
      add_warnings(*translation++, passage.line, result.warnings);
    }
    for (const std::vector<MarkedText>& rank : ranks) result.ranks.push_back(document->write(rank));
  }
  return results;
}

}  // namespace onmt
