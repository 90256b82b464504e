// Reads the two encodings of HTML forms, for which Beast has no parser.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace onmt {

struct FormField {
  std::string name;
  std::string value;                     // any bytes
  std::optional<std::string> file_name;  // of an upload, as the client gave it
};

// A query, or a body of type application/x-www-form-urlencoded. A percent sign that begins no
// escape stands for itself. Both functions throw HttpError, also for more than 64 fields.
std::vector<FormField> parse_urlencoded(std::string_view text);
// A body of type multipart/form-data (RFC 7578), with its whole Content-Type.
std::vector<FormField> parse_multipart(std::string_view content_type, std::string_view body);

// `text` with every byte but ASCII letters, digits, '-', '.' and '_' escaped.
std::string percent_encoded(std::string_view text);

}  // namespace onmt
