// Reads a glossary from a table or a TBX termbase.
#include <fmt/core.h>

#include <algorithm>

#include "documents/pairs/pair_sink.h"
#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "onmt/documents/glossary.h"
#include "onmt/documents/xml_reader.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

enum class Standing { kPreferred, kAdmitted, kDeprecated };
using Terms = std::vector<std::pair<Standing, std::string>>;

// By the notes beside a <term>, whose values are like "deprecatedTerm-admn-sts".
Standing standing_in(const XmlNode& group) {
  for (const XmlNode& note : group.children) {
    const std::string_view type =
        note.local_name() == "termNote" ? note.attribute("type") : note.local_name();
    if (type != "administrativeStatus" && type != "normativeAuthorization" && type != "usageStatus")
      continue;
    const std::string value = to_lower(trim(note.all_text()));
    if (value.starts_with("preferred")) return Standing::kPreferred;
    for (const char* word :
         {"deprecated", "superseded", "notrecommended", "not recommended", "obsolete"}) {
      if (value.starts_with(word)) return Standing::kDeprecated;
    }
  }
  return Standing::kAdmitted;
}

void find_terms(const XmlNode& element, Terms& terms) {
  for (const XmlNode& child : element.children) {
    if (child.local_name() == "term") {
      terms.emplace_back(standing_in(element), child.all_text());
    } else {
      find_terms(child, terms);
    }
  }
}

// Each source term of an entry goes with each target term that is not deprecated.
void read_tbx_pairs(ByteStream stream, PairSink& sink) {
  std::string usual_source;
  const auto is_entry = [&](const XmlNode& element, XmlAncestors ancestors) {
    const std::string_view name = element.local_name();
    if (ancestors.empty() && name != "martif" && name != "tbx") {
      sink.refuse(element.line,
                  fmt::format("starts with <{}>, so the file is not TBX", element.name));
    }
    if (ancestors.empty()) usual_source = element.attribute("xml:lang");
    return name == "termEntry" || name == "conceptEntry";
  };
  const auto add_entry = [&](const XmlNode& entry, XmlAncestors /*ancestors*/) {
    Words languages;
    std::vector<Terms> terms;
    for (const XmlNode& section : entry.children) {
      if (section.local_name() != "langSet" && section.local_name() != "langSec") continue;
      languages.emplace_back(trim(section.attribute("xml:lang")));
      find_terms(section, terms.emplace_back());
      std::ranges::stable_sort(terms.back(), {}, &Terms::value_type::first);
    }
    const PairSink::Places places = sink.choose(languages, usual_source);
    if (!places) return;
    constexpr std::size_t kMostSynonyms = 100;
    if (std::max(terms[places->source].size(), terms[places->target].size()) > kMostSynonyms) {
      sink.refuse(entry.line,
                  fmt::format("starts an entry with over {} terms in one language", kMostSynonyms));
    }
    for (const auto& [ignored, source] : terms[places->source]) {
      for (const auto& [standing, target] : terms[places->target]) {
        if (standing != Standing::kDeprecated) sink.add({source, target}, entry.line);
      }
    }
  };
  read_xml(std::move(stream), {is_entry, add_entry});
}

}  // namespace

Glossary Glossary::read(const std::string& path, const Sided<std::string>& languages) {
  Glossary glossary;
  const std::function<void(const FilePair&)> add_pair = [&](const FilePair& pair) {
    try {
      glossary.add(pair.text.source, pair.text.target);
    } catch (const UserError& error) {
      throw UserError(fmt::format("-glossary {}, line {}: {}", path, pair.line, error.what()));
    }
  };
  PairChoice choice{.format = pair_format_of(path), .languages = languages, .is_glossary = true};
  if (choice.format == PairFormat::kAuto) choice.format = PairFormat::kTsv;
  PairFileSummary summary;
  if (without_compression_extension(to_lower(path)).ends_with(".tbx")) {
    PairSink sink(path, choice, add_pair);
    read_tbx_pairs(ByteStream(path), sink);
    summary = sink.finish();
  } else {
    summary = read_pair_file(ByteStream(path), choice, add_pair);
  }
  const std::string report = fmt::format("Glossary {}: {}", path, summary.text());
  summary.incomplete > 0 ? log::warning(report) : log::info(report);
  return glossary;
}

}  // namespace onmt
