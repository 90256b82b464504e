// Streams an XML file as a series of records, with expat.
#include "onmt/documents/xml_reader.h"

#include <expat.h>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <exception>
#include <memory>
#include <optional>

#include "onmt/base/error.h"
#include "onmt/text/byte_stream.h"
#include "onmt/text/text_decoder.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

// To get a forbidden reference past expat, its "&" is replaced by this noncharacter, U+FDD0.
constexpr std::string_view kHiddenAmpersand = "\xEF\xB7\x90";
constexpr std::size_t kLongestReference = 12;

struct ControlReference {
  char character;
  std::size_t length;
};

// `text` follows an "&", and may be like "#x1F;".
std::optional<ControlReference> control_reference(std::string_view text) {
  if (!text.starts_with('#')) return std::nullopt;
  text = text.substr(0, kLongestReference);
  const bool hex = text.starts_with("#x");
  unsigned code = 0;
  const auto [end, error] =
      std::from_chars(text.data() + (hex ? 2 : 1), text.data() + text.size(), code, hex ? 16 : 10);
  const std::size_t length = end - text.data();
  if (error != std::errc() || !text.substr(length).starts_with(';')) return std::nullopt;
  if (code >= ' ' || code == '\t' || code == '\n' || code == '\r') return std::nullopt;
  return ControlReference{static_cast<char>(code), length + 1};
}

// Moves `text` to `hidden`, with the forbidden references disguised. An ending that may be the
// first half of a reference stays in `text`, unless this is the `last` piece.
void hide_control_references(std::string& text, bool last, std::string& hidden) {
  const std::string_view all = text;
  std::size_t end = all.size();
  const std::size_t tail = end - std::min(end, kLongestReference);
  if (!last) end = std::min(end, all.find('&', tail));
  hidden.clear();
  std::size_t copied = 0;
  for (std::size_t at = all.find("&#"); at < end; at = all.find("&#", at + 1)) {
    if (!control_reference(all.substr(at + 1))) continue;
    hidden.append(all, copied, at - copied).append(kHiddenAmpersand);
    copied = at + 1;
  }
  hidden.append(all, copied, end - copied);
  text.erase(0, end);
}

// Puts back the references that were hidden, or else the characters that they stand for.
void reveal_control_references(std::string& text, bool resolve) {
  std::string revealed;
  std::size_t copied = 0;
  for (std::size_t at = 0; (at = text.find(kHiddenAmpersand, at)) != std::string::npos;) {
    at += kHiddenAmpersand.size();
    const auto reference = control_reference(std::string_view(text).substr(at));
    if (!reference) continue;
    revealed.append(text, copied, at - kHiddenAmpersand.size() - copied);
    revealed += resolve ? reference->character : '&';
    copied = at + (resolve ? reference->length : 0);
  }
  if (copied > 0) text = revealed + text.substr(copied);
}

// The name in <?xml encoding="name"?>, as a part of `head`.
std::string_view encoding_in_declaration(std::string_view head) {
  if (!head.starts_with("<?xml")) return {};
  head = head.substr(0, head.find("?>"));
  const std::size_t open = head.find_first_of("\"'", head.find("encoding"));
  if (open == std::string_view::npos) return {};
  head.remove_prefix(open + 1);
  return head.substr(0, head.find_first_of("\"'"));
}

std::string xml_encoding(std::string_view head) {
  if (head.starts_with(std::string_view("<\0", 2))) return "UTF-16LE";
  if (head.starts_with(std::string_view("\0<", 2))) return "UTF-16BE";
  const std::string_view name = encoding_in_declaration(head);
  // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
  return name.ends_with("-16") ? "" : std::string(name);
}

class XmlParser {
 public:
  XmlParser(ByteStream stream, const XmlVisitor& visitor)
      : stream_(std::move(stream)),
        visitor_(visitor),
        parser_(XML_ParserCreate("UTF-8"), XML_ParserFree) {
    XML_Parser parser = parser_.get();
    XML_SetUserData(parser, this);
    XML_SetElementHandler(parser, handler<&XmlParser::start>, handler<&XmlParser::end>);
    XML_SetCharacterDataHandler(parser, handler<&XmlParser::characters>);
    XML_SetCdataSectionHandler(parser, handler<&XmlParser::toggle_cdata>,
                               handler<&XmlParser::toggle_cdata>);
    XML_SetDefaultHandlerExpand(parser, handler<&XmlParser::as_written>);
    XML_SetSkippedEntityHandler(parser, handler<&XmlParser::skipped_entity>);
    XML_SetExternalEntityRefHandler(
        parser, [](XML_Parser, const char*, const char*, const char*, const char*) { return 0; });
  }

  void run() {
    std::optional<TextDecoder> decoder;
    std::string text;
    std::string hidden;
    while (!stream_.ended()) {
      std::string_view piece = stream_.read_piece();
      if (piece.empty() && !stream_.ended()) continue;
      if (!decoder) {
        const bool marked = piece.starts_with(kUtf8ByteOrderMark);
        if (marked && visitor_.between) visitor_.between(kUtf8ByteOrderMark);
        decoder.emplace(piece, stream_.name(), xml_encoding);
      }
      decoder->decode(piece, stream_.ended(), text);
      hide_control_references(text, stream_.ended(), hidden);
      parse(hidden);
    }
    flush_between();
  }

 private:
  // Exceptions must not pass through expat.
  template <auto kMethod, typename... Arguments>
  static void handler(void* data, Arguments... arguments) {
    XmlParser& self = *static_cast<XmlParser*>(data);
    if (self.failure_) return;
    try {
      if (self.seen_root_) self.unreported_bytes_ = 0;
      (self.*kMethod)(arguments...);
    } catch (...) {
      self.failure_ = std::current_exception();
      XML_StopParser(self.parser_.get(), XML_FALSE);
    }
  }

  void parse(const std::string& text) {
    unreported_bytes_ += text.size();
    const XML_Status status = XML_Parse(parser_.get(), text.data(), static_cast<int>(text.size()),
                                        static_cast<int>(stream_.ended()));
    if (failure_) std::rethrow_exception(failure_);
    if (status != XML_STATUS_OK) refuse(line(), syntax_error());
    // Expat holds a whole tag or comment, and all that a DOCTYPE declares.
    if (unreported_bytes_ > kMaxXmlRecordBytes) {
      refuse(line(), "has a tag, comment or DOCTYPE that is longer than the limit of 4 MiB");
    }
  }

  std::string syntax_error() const {
    const XML_Error error = XML_GetErrorCode(parser_.get());
    if (error == XML_ERROR_EXTERNAL_ENTITY_HANDLING) {
      return "uses an external entity, and those are never opened; put its text in the file";
    }
    std::string advice;
    if (error == XML_ERROR_INVALID_TOKEN) {
      advice = "; look there for a bare & or <, a control character, or text in another encoding";
    } else if (error == XML_ERROR_TAG_MISMATCH) {
      advice = fmt::format("; <{}> of line {} is open", open_.back().name, open_.back().line);
    } else if (stream_.ended() && !open_.empty()) {
      advice = fmt::format("; the file ends inside <{}>, so was it cut short?", open_.back().name);
    }
    return fmt::format("is not well-formed XML at column {}: {}{}",
                       XML_GetCurrentColumnNumber(parser_.get()) + 1, XML_ErrorString(error),
                       advice);
  }

  std::uint64_t line() const { return XML_GetCurrentLineNumber(parser_.get()); }

  [[noreturn]] void refuse(std::uint64_t at, const std::string& problem) const {
    throw UserError(fmt::format("{}: line {} {}", stream_.name(), at, problem));
  }

  void count(std::size_t bytes, std::size_t nodes) {
    record_bytes_ += bytes;
    record_nodes_ += nodes;
    if (record_bytes_ <= kMaxXmlRecordBytes && record_nodes_ <= kMaxXmlRecordNodes) return;
    const XmlNode& record = open_[*record_depth_];
    refuse(record.line, fmt::format("starts a <{}> that is larger than the limit of 4 MiB or {} "
                                    "elements; is its end tag missing?",
                                    record.name, kMaxXmlRecordNodes));
  }

  // The current event as it was written.
  std::string written() {
    std::string raw;
    if (!visitor_.between) return raw;
    capture_ = &raw;
    XML_DefaultCurrent(parser_.get());
    capture_ = nullptr;
    reveal_control_references(raw, false);
    return raw;
  }

  void flush_between() {
    if (!between_.empty()) visitor_.between(between_);
    between_.clear();
  }

  void start(const char* name, const char** attributes) {
    if (open_.size() >= kMaxXmlDepth) {
      refuse(line(), fmt::format("nests elements deeper than the limit of {}", kMaxXmlDepth));
    }
    seen_root_ = true;
    XmlNode element{.name = name, .line = line(), .raw = written()};
    std::size_t bytes = element.name.size();
    for (; *attributes != nullptr; attributes += 2) {
      auto& [key, value] = element.attributes.emplace_back(attributes[0], attributes[1]);
      reveal_control_references(value, true);
      bytes += key.size() + value.size() + sizeof(element.attributes[0]);
    }
    if (record_depth_) {
      count(bytes, 1);
    } else {
      flush_between();
      if (visitor_.is_record(element, open_)) {
        record_depth_ = open_.size();
        record_bytes_ = record_nodes_ = 0;
      } else {
        between_ += element.raw;
      }
    }
    open_.push_back(std::move(element));
  }

  void end(const char* /*name*/) {
    XmlNode element = std::move(open_.back());
    open_.pop_back();
    element.raw_end = written();
    if (!record_depth_) {
      between_ += element.raw_end;
      return;
    }
    for (XmlNode& child : element.children) reveal_control_references(child.text, true);
    if (open_.size() > *record_depth_) {
      open_.back().children.push_back(std::move(element));
      return;
    }
    record_depth_.reset();
    visitor_.record(element, open_);
  }

  void add(std::string_view text, std::string_view raw) {
    if (!record_depth_) {
      between_ += raw;
      if (between_.size() > kMaxXmlRecordBytes) flush_between();
      return;
    }
    count(std::max(text.size(), raw.size()), 0);
    std::vector<XmlNode>& siblings = open_.back().children;
    if (siblings.empty() || !siblings.back().is_text()) siblings.emplace_back();
    siblings.back().text += text;
    siblings.back().raw += raw;
  }

  void characters(const char* data, int length) {
    if (!in_cdata_) return add({data, static_cast<std::size_t>(length)}, written());
    std::string text(data, length);
    reveal_control_references(text, false);
    add(text, written());
  }

  void toggle_cdata() {
    in_cdata_ = !in_cdata_;
    add({}, written());
  }

  // Gets what has no other handler, and what `written` asks for.
  void as_written(const char* data, int length) {
    if (capture_ != nullptr) {
      capture_->append(data, length);
    } else if (visitor_.between) {
      std::string raw(data, length);
      reveal_control_references(raw, false);
      const std::string_view encoding = encoding_in_declaration(raw);
      if (!seen_root_ && !encoding.empty() && encoding != "utf-8") {
        raw.replace(encoding.data() - raw.data(), encoding.size(), "UTF-8");
      }
      add({}, raw);
    }
  }

  void skipped_entity(const char* name, int is_parameter) {
    if (is_parameter != 0) return;
    refuse(line(), fmt::format("uses &{};, which the file does not define, and a DTD is never "
                               "opened; write the character itself",
                               name));
  }

  ByteStream stream_;
  const XmlVisitor& visitor_;
  std::unique_ptr<XML_ParserStruct, void (*)(XML_Parser)> parser_;
  std::exception_ptr failure_;
  std::vector<XmlNode> open_;
  std::optional<std::size_t> record_depth_;  // the open record's place in `open_`
  std::size_t record_bytes_ = 0;
  std::size_t record_nodes_ = 0;
  std::size_t unreported_bytes_ = 0;  // given to expat since its last event
  std::string between_;
  std::string* capture_ = nullptr;
  bool seen_root_ = false;
  bool in_cdata_ = false;
};

}  // namespace

std::string_view XmlNode::local_name() const {
  return std::string_view(name).substr(name.find(':') + 1);
}

std::string_view XmlNode::attribute(std::string_view attribute_name) const {
  for (const auto& [key, value] : attributes) {
    if (key == attribute_name) return value;
  }
  return {};
}

XmlNode* XmlNode::child(std::string_view child_name) {
  const auto found = std::ranges::find(children, child_name, &XmlNode::local_name);
  return found == children.end() ? nullptr : &*found;
}

const XmlNode* XmlNode::child(std::string_view child_name) const {
  const auto found = std::ranges::find(children, child_name, &XmlNode::local_name);
  return found == children.end() ? nullptr : &*found;
}

std::string XmlNode::all_text() const {
  std::string all = text;
  for (const XmlNode& node : children) all += node.all_text();
  return all;
}

void XmlNode::append_raw(std::string& out) const {
  out += raw;
  for (const XmlNode& node : children) node.append_raw(out);
  out += raw_end;
}

void read_xml(ByteStream stream, const XmlVisitor& visitor) {
  XmlParser(std::move(stream), visitor).run();
}

}  // namespace onmt
