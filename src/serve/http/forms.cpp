// Reads the two encodings of HTML forms, for which Beast has no parser.
#include "serve/http/forms.h"

#include <fmt/core.h>

#include <cctype>
#include <cstring>

#include "onmt/text/utf8.h"
#include "serve/http/message.h"

namespace onmt {
namespace {

constexpr std::size_t kMostFormFields = 64;
constexpr std::size_t kLongestPartHeader = 4096;

// Removes and returns what comes before `separator`, and removes that too. It takes all if there
// is none. memmem is linear whatever the bytes are, and std::string_view::find is not.
std::string_view take_until(std::string_view& text, std::string_view separator) {
  const void* found = memmem(text.data(), text.size(), separator.data(), separator.size());
  const std::size_t end = found ? static_cast<const char*>(found) - text.data() : text.size();
  const std::string_view taken = text.substr(0, end);
  text.remove_prefix(found ? end + separator.size() : end);
  return taken;
}

void add_field(std::vector<FormField>& fields, FormField field) {
  if (fields.size() == kMostFormFields) {
    throw invalid_request(fmt::format("the form has over {} fields", kMostFormFields));
  }
  fields.push_back(std::move(field));
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  decoded.reserve(text.size());
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool is_escape = text[at] == '%' && at + 2 < text.size();
    if (const auto byte =
            parse_integer<unsigned char>(is_escape ? text.substr(at + 1, 2) : "", 16)) {
      decoded += static_cast<char>(*byte);
      at += 2;
    } else {
      decoded += text[at] == '+' ? ' ' : text[at];
    }
  }
  return decoded;
}

// From a header's value like `form-data; name="a;b"; filename=c`.
std::optional<std::string> header_parameter(std::string_view value, std::string_view wanted) {
  take_until(value, ";");
  while (!value.empty()) {
    const std::string name = ascii_lower(trim(take_until(value, "=")));
    const bool quoted = value.starts_with('"');
    if (quoted) value.remove_prefix(1);
    const std::string_view text = quoted ? take_until(value, "\"") : trim(take_until(value, ";"));
    if (name == wanted) return std::string(text);
    if (quoted) take_until(value, ";");
  }
  return std::nullopt;
}

// `part` begins with the rest of its boundary's line.
FormField field_of_part(std::string_view part) {
  std::string_view headers = take_until(part, "\r\n\r\n");
  while (!headers.empty() && headers.size() <= kLongestPartHeader) {
    std::string_view line = take_until(headers, "\r\n");
    if (ascii_lower(take_until(line, ":")) != "content-disposition") continue;
    if (const std::optional<std::string> name = header_parameter(line, "name")) {
      return {*name, std::string(part), header_parameter(line, "filename")};
    }
  }
  throw invalid_request("a part of the form has no Content-Disposition with a name");
}

}  // namespace

std::vector<FormField> parse_urlencoded(std::string_view text) {
  std::vector<FormField> fields;
  while (!text.empty()) {
    std::string_view pair = take_until(text, "&");
    const std::string_view name = take_until(pair, "=");
    add_field(fields, {percent_decoded(name), percent_decoded(pair)});
  }
  return fields;
}

std::vector<FormField> parse_multipart(std::string_view content_type, std::string_view body) {
  const std::string boundary = header_parameter(content_type, "boundary").value_or("");
  if (boundary.empty()) throw invalid_request("the Content-Type names no boundary");
  const std::string delimiter = "\r\n--" + boundary;
  std::vector<FormField> fields;
  take_until(body, std::string_view(delimiter).substr(2));
  while (!body.starts_with("--")) {
    const std::string_view part = take_until(body, delimiter);
    if (body.empty()) throw invalid_request("the form ends before its last boundary");
    add_field(fields, field_of_part(part));
  }
  return fields;
}

std::string percent_encoded(std::string_view text) {
  std::string encoded;
  for (const char letter : text) {
    const int byte = letter & 0xFF;
    const bool plain = std::isalnum(byte) != 0 || letter == '-' || letter == '.' || letter == '_';
    encoded += plain ? std::string(1, letter) : fmt::format("%{:02X}", byte);
  }
  return encoded;
}

}  // namespace onmt
