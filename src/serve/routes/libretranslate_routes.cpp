// The routes of LibreTranslate.
#include <fmt/core.h>

#include <map>
#include <set>

#include "onmt/text/utf8.h"
#include "serve/routes/route.h"
#include "serve/routes/text_request.h"

namespace onmt {
namespace {

constexpr int kMostAlternatives = 10;

// The text of `q`, or each text of its list.
std::vector<std::string_view> texts_of(const RouteCall& call) {
  const Json& q = call.fields["q"];
  std::vector<std::string_view> texts;
  std::size_t characters = 0;
  std::size_t lines = 0;
  for (const Json& item : q) {
    if (q.is_object() || !item.is_string()) {
      throw invalid_request("q must be a string or a list of strings");
    }
    const std::string_view text = texts.emplace_back(item.get_ref<const std::string&>());
    characters += count_code_points(text);
    lines += std::ranges::count(text, '\n') + 1;
  }
  call.check_size(characters, lines);
  return texts;
}

// Different tokens can spell the same text.
Words distinct_alternatives(const Words& ranks) {
  Words others;
  for (auto rank = ranks.begin() + 1; rank != ranks.end(); ++rank) {
    if (std::find(ranks.begin(), rank, *rank) == rank) others.push_back(*rank);
  }
  return others;
}

HttpResponse translate_text(RouteCall& call) {
  const int alternatives = std::max(call.number("alternatives", 0), 0);
  if (alternatives > kMostAlternatives) {
    throw invalid_request(fmt::format("alternatives parameter must be <= {}", kMostAlternatives));
  }
  const bool wants_warnings = call.flag("warnings", false);
  const std::string format = call.text("format", "text");
  if (format != "text" && format != "html") {
    throw HttpError(HttpStatus::kBadRequest, fmt::format("{:.40} format is not supported", format));
  }
  const std::vector<std::string_view> texts = texts_of(call);
  const bool is_html = format == "html";
  const TextRequest request(call, is_html ? InputFormat::kHtml : InputFormat::kText, alternatives);
  const std::vector<TextResult> results = is_html ? request.html(texts) : request.plain(texts);

  Json reply;
  const auto add = [&, is_list = call.fields["q"].is_array()](const char* key, Json value) {
    is_list ? reply[key].push_back(std::move(value)) : reply[key].swap(value);
  };
  for (const TextResult& result : results) {
    add("translatedText", result.ranks.front());
    if (alternatives > 0) add("alternatives", distinct_alternatives(result.ranks));
    if (wants_warnings) add("warnings", result.warnings);
    // The language was the only one possible, and nothing was detected.
    if (call.text("source") == "auto") {
      add("detectedLanguage", {{"confidence", 0}, {"language", request.source_code()}});
    }
  }
  return json_response(reply);
}

// The last part of the name, since some clients send a whole path. It is never opened as a file.
std::string upload_name(const std::string& given) {
  constexpr std::size_t kLongestName = 255;
  const std::string name = given.substr(given.find_last_of("/\\") + 1);
  if (name.size() > kLongestName) throw invalid_request("the file's name is too long");
  const std::string extension = ascii_lower(name.substr(std::min(name.rfind('.'), name.size())));
  if (std::ranges::count(document_extensions(), extension) == 0) {
    throw invalid_request("file format not supported; /frontend/settings lists those that are");
  }
  return repair_utf8(name);
}

HttpResponse translate_file(RouteCall& call) {
  const FormField& upload = call.file.value();
  std::string name = upload_name(upload.file_name.value_or(""));
  const bool wants_warnings = call.flag("warnings", false);
  const TextRequest request(call, input_format_of(name), 0);
  TextResult result = request.file(upload.value, name);
  if (ascii_lower(name).ends_with(".pot")) name.pop_back();
  name.insert(name.rfind('.'), "_" + request.target_code());
  const std::string key = call.server.downloads.add({name, std::move(result.ranks.front())});
  const std::string_view host = call.request.header("host");
  const char* scheme = call.request.header("x-forwarded-proto") == "https" ? "https" : "http";
  const std::string root =
      host.empty() ? call.server.http.url() : fmt::format("{}://{}", scheme, host);
  Json reply = {{"translatedFileUrl",
                 fmt::format("{}/download_file/{}.{}", root, key, percent_encoded(name))}};
  if (wants_warnings) reply["warnings"] = result.warnings;
  return json_response(reply);
}

// As an attachment, so that a browser never runs an uploaded page as this site's.
HttpResponse download_file(RouteCall& call) {
  Downloads::File file =
      call.server.downloads.fetch(call.parameter.substr(0, call.parameter.find('.')));
  return {HttpStatus::kOk,
          "application/octet-stream",
          std::move(file.bytes),
          {{"Content-Disposition", "attachment; filename*=UTF-8''" + percent_encoded(file.name)}}};
}

// A language that is only a target is listed too, since clients look for both in this list.
HttpResponse list_languages(RouteCall& call) {
  std::map<std::string, std::string> names;
  std::map<std::string, std::set<std::string>> targets;
  for (const auto& model : call.server.models.languages()) {
    for (const Side side : kSides) {
      for (const ServedLanguage& language : model->sides[side])
        names[language.code] = language.name;
    }
    for (const ServedLanguage& source : model->sides.source) {
      std::set<std::string>& codes = targets[source.code];
      for (const ServedLanguage& target : model->sides.target) codes.insert(target.code);
    }
  }
  Json languages = Json::array();
  for (const auto& [code, name] : names) {
    languages.push_back({{"code", code}, {"name", name}, {"targets", targets[code]}});
  }
  return json_response(languages);
}

HttpResponse describe_settings(RouteCall& call) {
  const auto model = call.server.models.languages().front();
  const ServedLanguage& source = model->sides.source.front();
  const std::vector<ServedLanguage>& targets = model->sides.target;
  const ServedLanguage& target =
      targets[targets.size() > 1 && targets[0].code == source.code ? 1 : 0];
  return json_response({{"charLimit", call.server.options.max_text_length},
                        {"frontendTimeout", 300},
                        {"apiKeys", call.server.has_keys},
                        {"keyRequired", call.server.has_keys},
                        {"suggestions", false},
                        {"filesTranslation", true},
                        {"supportedFilesFormat", document_extensions()},
                        {"language",
                         {{"source", {{"code", source.code}, {"name", source.name}}},
                          {"target", {{"code", target.code}, {"name", target.name}}}}}});
}

HttpResponse refuse_detection(RouteCall& /*call*/) {
  throw HttpError(HttpStatus::kBadRequest,
                  "detect is not supported: this server does not detect languages");
}

HttpResponse refuse_suggestion(RouteCall& /*call*/) {
  throw HttpError(HttpStatus::kForbidden, "Suggestions are disabled on this server.");
}

constexpr RouteField kSourceField = {
    "source", R"({"type": "string"})",
    "A code from /languages, or auto where only one language is translated into the target", true};
constexpr RouteField kTargetField = {"target", R"({"type": "string"})", "A code from /languages",
                                     true};
constexpr RouteField kProtectField = {
    "protect", R"({"type": "boolean"})",
    "Keep placeholders, URLs and e-mail addresses as they are; the default for all but plain text"};
constexpr RouteField kGlossaryField = {
    "glossary", R"({"type": ["object", "string"], "additionalProperties": {"type": "string"}})",
    "Terms and their translations, or lines of source TAB target; replaces the server's glossary"};
constexpr RouteField kWarningsField = {"warnings", R"({"type": "boolean", "default": false})",
                                       "Also say what looks wrong in the text or its translation"};

Route translate_file_route() {
  return {.method = "POST",
          .path = "/translate_file",
          .summary = "Translate a file of a format that /frontend/settings lists",
          .handle = translate_file,
          .access = RouteAccess::kKey,
          .waits = true,
          .fields = {{"file", R"({"type": "string", "format": "binary"})",
                      "Its name's extension gives its format", true},
                     kSourceField,
                     kTargetField,
                     kProtectField,
                     kGlossaryField,
                     kWarningsField},
          .reply = R"({"type": "object", "required": ["translatedFileUrl"], "properties": {
            "translatedFileUrl": {"type": "string"},
            "warnings": {"type": "array", "items": {"type": "string"}}}})"};
}

Route translate_route() {
  return {.method = "POST",
          .path = "/translate",
          .summary = "Translate text or HTML; for a list, each field of the reply is a list",
          .handle = translate_text,
          .access = RouteAccess::kKey,
          .waits = true,
          .fields = {{"q", R"({"type": ["string", "array"], "items": {"type": "string"}})",
                      "The text, or in JSON a list of texts", true},
                     kSourceField,
                     kTargetField,
                     {"format", R"({"enum": ["text", "html"], "default": "text"})", "What q is"},
                     {"alternatives", R"({"type": "integer", "maximum": 10, "default": 0})",
                      "The most other translations to return"},
                     kProtectField,
                     kGlossaryField,
                     kWarningsField},
          .reply = R"({"type": "object", "required": ["translatedText"], "properties": {
        "translatedText": {"type": ["string", "array"], "items": {"type": "string"}},
        "alternatives": {"type": "array", "items": {"type": ["string", "array"]}},
        "warnings": {"type": "array", "items": {"type": ["string", "array"]}},
        "detectedLanguage": {"type": ["object", "array"], "properties": {
          "confidence": {"type": "number"}, "language": {"type": "string"}}}}})"};
}

}  // namespace

std::vector<Route> libretranslate_routes() {
  return {translate_route(),
          translate_file_route(),
          {.method = "GET",
           .path = "/download_file/{name}",
           .summary = "Fetch a translated file within ten minutes; its URL is its key",
           .handle = download_file,
           .reply = R"({"type": "string", "format": "binary"})",
           .reply_type = "application/octet-stream"},
          {.method = "GET",
           .path = "/languages",
           .summary = "List the languages, and what each is translated into",
           .handle = list_languages,
           .reply = R"({"type": "array", "items": {
             "type": "object", "required": ["code", "name", "targets"],
             "properties": {"code": {"type": "string"}, "name": {"type": "string"},
                            "targets": {"type": "array", "items": {"type": "string"}}}}})"},
          {.method = "GET",
           .path = "/frontend/settings",
           .summary = "What a user interface needs to know",
           .handle = describe_settings,
           .reply = R"({"type": "object", "properties": {
             "charLimit": {"type": "integer"}, "frontendTimeout": {"type": "integer"},
             "apiKeys": {"type": "boolean"}, "keyRequired": {"type": "boolean"},
             "suggestions": {"type": "boolean"}, "filesTranslation": {"type": "boolean"},
             "supportedFilesFormat": {"type": "array", "items": {"type": "string"}},
             "language": {"type": "object", "required": ["source", "target"]}}})"},
          {.method = "POST",
           .path = "/detect",
           .summary = "Not offered: always status 400",
           .handle = refuse_detection},
          {.method = "POST",
           .path = "/suggest",
           .summary = "Not offered: always status 403",
           .handle = refuse_suggestion}};
}

}  // namespace onmt
