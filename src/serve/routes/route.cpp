// What the routes share: reading a request's fields, translating, and answering in JSON.
#include "serve/routes/route.h"

#include <fmt/core.h>

#include "onmt/base/log.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

// Each item of OpenNMT-py's list takes up to four JSON values.
constexpr std::size_t kMaxJsonValues = 5 * kMaxRequestLines;

std::string media_type(std::string_view content_type) {
  return ascii_lower(trim(content_type.substr(0, content_type.find(';'))));
}

bool has_field(const Route& route, std::string_view name) {
  return name == "api_key" || std::ranges::count(route.fields, name, &RouteField::name) > 0;
}

// As in LibreTranslate, an empty value counts as none.
bool is_absent(const Json& value) {
  return value.is_string() ? value.get_ref<const std::string&>().empty() : value.empty();
}

}  // namespace

void RouteCall::read_fields() {
  const auto add_form = [this](std::vector<FormField> form) {
    if (std::ranges::count(form, "q", &FormField::name) > 1) {
      throw invalid_request("the form has q twice; send several texts as a list, in JSON");
    }
    if (std::ranges::count(form, "file", &FormField::name) > 1) {
      throw invalid_request("the form has several files; send one in each request");
    }
    for (FormField& field : form) {
      if (!has_field(route, field.name)) continue;
      if (field.name == "file") {
        if (field.file_name) file = std::move(field);
      } else if (find_invalid_utf8(field.value) != std::string::npos) {
        throw invalid_request(field.name + " is not valid UTF-8");
      } else if (!field.value.empty()) {
        fields[field.name] = std::move(field.value);
      }
    }
  };
  add_form(parse_urlencoded(request.query));
  if (route.fields.empty() || request.body.empty()) return;
  const std::string type = media_type(request.header("content-type"));
  if (type.empty() || type == "application/x-www-form-urlencoded") {
    // curl's -d calls every body a form.
    if (trim(request.body).starts_with('{')) {
      throw invalid_request("the body is JSON, so its Content-Type must be application/json");
    }
    return add_form(parse_urlencoded(request.body));
  }
  if (type == "multipart/form-data") {
    return add_form(parse_multipart(request.header("content-type"), request.body));
  }
  if (type != "application/json") {
    throw HttpError(HttpStatus::kUnsupportedMediaType,
                    "Invalid request: the Content-Type must be application/json or a form's");
  }
  Json body = json_body();
  if (!body.is_object()) throw invalid_request("the body must be a JSON object");
  for (auto& [name, value] : body.get_ref<Json::object_t&>()) {
    if (has_field(route, name) && name != "file" && !is_absent(value)) {
      fields[name] = std::move(value);
    }
  }
}

void RouteCall::check_required_fields() const {
  for (const RouteField& field : route.fields) {
    const bool is_file = field.name == std::string_view("file");
    if (field.required && !(is_file ? file.has_value() : fields.contains(field.name))) {
      throw invalid_request(fmt::format("missing {} parameter", field.name));
    }
  }
}

Json RouteCall::json_body() const {
  try {
    return read_json(request.body, kMaxJsonValues);
  } catch (const InvalidJson& error) {
    throw invalid_request(error.what());
  }
}

std::string RouteCall::text(const char* name, const std::string& fallback) const {
  if (!fields.contains(name)) return fallback;
  if (!fields[name].is_string()) throw invalid_request(fmt::format("{} must be a string", name));
  return fields[name];
}

int RouteCall::number(const char* name, int fallback) const {
  if (!fields.contains(name)) return fallback;
  const std::string digits = fields[name].is_string() ? text(name) : fields[name].dump();
  if (const auto value = parse_integer<int>(digits)) return *value;
  throw invalid_request(fmt::format("{} parameter is not a number", name));
}

bool RouteCall::flag(const char* name, bool fallback) const {
  if (!fields.contains(name)) return fallback;
  const std::string word = ascii_lower(fields[name].is_string() ? text(name) : fields[name].dump());
  if (word == "true" || word == "1") return true;
  if (word == "false" || word == "0") return false;
  throw invalid_request(fmt::format("{} must be true or false", name));
}

void RouteCall::check_size(std::size_t characters, std::size_t lines) const {
  if (std::cmp_greater(characters, server.options.max_text_length)) {
    throw invalid_request(fmt::format("request ({}) exceeds text limit ({})", characters,
                                      server.options.max_text_length));
  }
  if (lines > kMaxRequestLines) {
    throw invalid_request(
        fmt::format("request ({}) exceeds the limit of lines ({})", lines, kMaxRequestLines));
  }
}

std::vector<Translation> RouteCall::translate(const ModelLease& lease,
                                              const std::vector<SourceLine>& lines,
                                              TranslationOrder order) const {
  if (const int ranks = order.options.search.n_best; lines.size() * ranks > kMaxRequestLines) {
    throw invalid_request(fmt::format("{} translations of each of {} lines exceed the limit of {}",
                                      ranks, lines.size(), kMaxRequestLines));
  }
  try {
    std::vector<Translation> translations = lease.model->translate(lines, std::move(order), left);
    server.metrics.count_text(lease.id, lines);
    return translations;
  } catch (const HttpError& error) {
    if (error.status == HttpStatus::kInternalError) {
      server.metrics.count_failure(lease.id);
      log::warning(fmt::format("Model {}: {}", lease.id, error.what()));
    }
    throw;
  }
}

HttpResponse json_response(const Json& body, HttpStatus status) {
  return {status, "application/json", json_text(body) + "\n"};
}

HttpResponse error_response(RouteFamily family, HttpStatus status, const std::string& message) {
  Json body = {{"error", message}};
  if (family == RouteFamily::kOpenNmt) body["status"] = "error";
  return json_response(body, status);
}

std::size_t count_code_points(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

std::string with_margins_of(std::string_view source, std::string_view translation) {
  const std::string_view words = trim(source);
  if (words.empty()) return std::string(source);
  return std::string(source).replace(words.data() - source.data(), words.size(), translation);
}

}  // namespace onmt
