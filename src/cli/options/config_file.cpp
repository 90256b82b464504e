// Reads and writes YAML config files.
#include "cli/options/config_file.h"

#include <fmt/core.h>
#include <yaml-cpp/emitter.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <map>
#include <set>
#include <sstream>

#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "onmt/base/strings.h"
#include "onmt/text/line_reader.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

constexpr std::size_t kMaxConfigBytes = std::size_t{1} << 20;
constexpr std::size_t kMaxConfigDepth = 16;
// Eole's deepest section is model.encoder.rope_config.
constexpr int kSectionDepth = 3;
// Bounds what aliases expand to, in bytes of memory.
constexpr std::size_t kMaxExpandedBytes = std::size_t{32} << 20;

struct ConfigNode {
  enum class Kind { kNull, kScalar, kList, kMapping };

  Kind kind = Kind::kNull;
  int line = 0;
  std::string text;
  bool quoted = false;
  std::vector<ConfigNode> items;  // in a mapping, keys and values alternate
  std::size_t bytes = sizeof(ConfigNode);
  std::size_t depth = 0;
};

using NodeKind = ConfigNode::Kind;

// Applies `<<` merges. Of equal keys the last wins, in the place of the first, as in Python.
void merge_keys(ConfigNode& mapping) {
  std::vector<ConfigNode> merged;
  std::map<std::string, std::size_t> positions;
  const auto put = [&](const ConfigNode& key, const ConfigNode& value, bool replace) {
    const auto [entry, is_new] = positions.try_emplace(key.text, merged.size());
    if (is_new) merged.resize(merged.size() + 2);
    if (!is_new && !replace) return;
    merged[entry->second] = key;
    merged[entry->second + 1] = value;
  };
  const auto inherit = [&](const ConfigNode& base) {
    if (base.kind != NodeKind::kMapping) throw UserError("<< takes a mapping, or a list of them");
    for (std::size_t i = 0; i < base.items.size(); i += 2) {
      put(base.items[i], base.items[i + 1], false);
    }
  };
  for (std::size_t i = 0; i + 1 < mapping.items.size(); i += 2) {
    const ConfigNode& key = mapping.items[i];
    const ConfigNode& value = mapping.items[i + 1];
    if (key.kind != NodeKind::kScalar) throw UserError("a key must be a plain name");
    if (value.kind == NodeKind::kNull && key.text.find_first_of(":=") != std::string::npos) {
      throw UserError(fmt::format("'{}' needs a colon and a space after the name", key.text));
    }
    if (key.text != "<<") {
      put(key, value, true);
    } else if (value.kind == NodeKind::kList) {
      std::ranges::for_each(value.items, inherit);
    } else {
      inherit(value);
    }
  }
  mapping.items = std::move(merged);
}

bool has_typographic_quotes(const std::string& text) {
  return (text.starts_with("“") && text.ends_with("”")) ||
         (text.starts_with("‘") && text.ends_with("’"));
}

// What editors and web pages put into a file, and YAML would take for part of a name or a value.
void check_scalar(const ConfigNode& scalar) {
  const std::string& text = scalar.text;
  if (text.find("\uFFFD") != std::string::npos) {
    throw UserError("this is not UTF-8; save the file as UTF-8");
  }
  if (scalar.quoted) return;
  if (text.size() != trim(text).size() && !text.ends_with('\n')) {
    throw UserError("there is a no-break or other unusual space here; type plain spaces");
  }
  if (has_typographic_quotes(text)) {
    throw UserError(fmt::format("{} has typographic quotes; type straight ones", text));
  }
}

// Builds a tree of bounded size and depth from the parser's events, copying what aliases name.
class ConfigBuilder : public YAML::EventHandler {
 public:
  explicit ConfigBuilder(std::string path) : path_(std::move(path)) {}

  const ConfigNode& root() const { return root_; }
  int line() const { return line_; }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& /*mark*/, YAML::anchor_t anchor) override {
    charge(sizeof(ConfigNode));
    attach({NodeKind::kNull, line_}, anchor);  // the mark is that of whatever follows
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    line_ = mark.line + 1;
    if (!anchors_.contains(anchor)) throw UserError("an alias refers to what contains it");
    charge(anchors_.at(anchor).bytes);
    attach(anchors_.at(anchor), YAML::NullAnchor);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    ConfigNode node = start(NodeKind::kScalar, mark);
    node.text = value;
    node.quoted = tag == "!";
    node.bytes += value.size();
    check_scalar(node);
    attach(std::move(node), anchor);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(start(NodeKind::kList, mark), anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(start(NodeKind::kMapping, mark), anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override {
    warn_of_repeated_keys(open_.back().first);
    merge_keys(open_.back().first);
    close();
  }

 private:
  ConfigNode start(NodeKind kind, const YAML::Mark& mark) {
    line_ = mark.line + 1;
    charge(sizeof(ConfigNode));
    return {kind, line_};
  }

  // A pasted corpus that keeps its name would otherwise replace the first without a word.
  void warn_of_repeated_keys(const ConfigNode& mapping) const {
    std::set<std::string> seen;
    for (std::size_t i = 0; i < mapping.items.size(); i += 2) {
      const ConfigNode& key = mapping.items[i];
      if (seen.insert(key.text).second || key.text == "<<") continue;
      log::warning(fmt::format("{}:{}: '{}' is given again, and its earlier value is not used",
                               path_, key.line, key.text));
    }
  }

  void charge(std::size_t bytes) {
    expanded_bytes_ += bytes;
    if (expanded_bytes_ > kMaxExpandedBytes) throw UserError("it expands to too many values");
  }

  void check_depth(std::size_t depth) const {
    if (open_.size() + depth > kMaxConfigDepth) throw UserError("values are nested too deeply");
  }

  void open(ConfigNode node, YAML::anchor_t anchor) {
    check_depth(1);
    open_.emplace_back(std::move(node), anchor);
  }

  void close() {
    auto [node, anchor] = std::move(open_.back());
    open_.pop_back();
    attach(std::move(node), anchor);
  }

  void attach(ConfigNode node, YAML::anchor_t anchor) {
    check_depth(node.depth);
    if (anchor != YAML::NullAnchor) {
      charge(node.bytes);
      anchors_[anchor] = node;
    }
    if (open_.empty()) {
      root_ = std::move(node);
      return;
    }
    ConfigNode& parent = open_.back().first;
    parent.bytes += node.bytes;
    parent.depth = std::max(parent.depth, node.depth + 1);
    parent.items.push_back(std::move(node));
  }

  std::string path_;
  ConfigNode root_;
  std::vector<std::pair<ConfigNode, YAML::anchor_t>> open_;
  std::map<YAML::anchor_t, ConfigNode> anchors_;
  std::size_t expanded_bytes_ = 0;
  int line_ = 1;
};

// The parser's own messages do not name the usual causes.
std::string syntax_advice(const std::string& text, const YAML::Exception& error) {
  if (error.msg == YAML::ErrorMsg::EOF_IN_SCALAR) return "a quote above is never closed";
  if (text.find("\n\t") != std::string::npos) return "indent with spaces, not tabs";
  return "check the indentation, and that a space follows each colon";
}

// Makes up for the places where the parser departs from YAML.
std::string config_text(const std::string& path) {
  // A comment may be in any encoding. In a value, check_scalar finds the repair.
  std::istringstream lines(read_text_file(path, kMaxConfigBytes, BadLines::kRepair));
  std::string text;
  for (std::string line; std::getline(lines, line);) {
    // The parser takes tabs on a blank line for indentation. 0x1A is DOS's end of file.
    text += is_blank(line) || line == "\x1A" ? "\n" : line + '\n';
  }
  // YAML forbids control characters, which the parser would let into a name.
  const auto control = std::ranges::find_if(
      text, [](unsigned char byte) { return byte < ' ' && std::isspace(byte) == 0; });
  if (control != text.end()) {
    throw UserError(fmt::format("{}:{}: there is a control character here; a config is plain text",
                                path, 1 + std::count(text.begin(), control, '\n')));
  }
  // YAML ends a line at a lone CR too. The parser does not, and a comment would swallow the rest.
  std::ranges::replace(text, '\r', '\n');
  // The parser reports a quote that is never closed only if no line end follows it.
  text.erase(text.find_last_not_of(" \t\n") + 1);
  return text;
}

ConfigNode parse_config(const std::string& path) {
  std::istringstream text(config_text(path));
  ConfigBuilder builder(path);
  try {
    YAML::Parser parser(text);
    parser.HandleNextDocument(builder);
    ConfigNode root = builder.root();
    if (root.kind != NodeKind::kMapping && root.kind != NodeKind::kNull) {
      throw UserError("a config file has lines of the form 'option: value'");
    }
    if (parser.HandleNextDocument(builder) && (builder.root().kind != NodeKind::kNull || parser)) {
      throw UserError("more follows the end of the options; check for '---' and the indentation");
    }
    return root;
  } catch (const YAML::Exception& error) {
    throw UserError(fmt::format("{}:{}: not valid YAML ({}); {}", path, error.mark.line + 1,
                                error.msg, syntax_advice(text.str(), error)));
  } catch (const UserError& error) {
    throw UserError(fmt::format("{}:{}: {}", path, builder.line(), error.what()));
  }
}

void emit_flow(const ConfigNode& node, YAML::Emitter& out) {
  if (node.kind == NodeKind::kNull) {
    out << YAML::Null;
  } else if (node.kind == NodeKind::kScalar) {
    out << (node.quoted ? YAML::DoubleQuoted : YAML::Auto) << node.text;
  } else {
    const bool list = node.kind == NodeKind::kList;
    out << YAML::Flow << (list ? YAML::BeginSeq : YAML::BeginMap);
    for (const ConfigNode& item : node.items) emit_flow(item, out);
    out << (list ? YAML::EndSeq : YAML::EndMap);
  }
}

Settings settings_of(const std::string& path, const ConfigNode& mapping, int depth);

Setting config_setting(const std::string& path, const ConfigNode& key, const ConfigNode& value,
                       int depth) {
  Setting setting{key.text, {}, fmt::format("{}:{}", path, key.line)};
  const auto is_scalar = [](const ConfigNode& node) { return node.kind == NodeKind::kScalar; };
  if (value.kind == NodeKind::kNull) {
    setting.unset = true;
  } else if (is_scalar(value)) {
    setting.words = {value.text};
  } else if (value.kind == NodeKind::kList && std::ranges::all_of(value.items, is_scalar)) {
    for (const ConfigNode& item : value.items) setting.words.push_back(item.text);
  } else {
    YAML::Emitter out;
    emit_flow(value, out);
    setting.words = {out.c_str()};
    setting.structured = true;
    if (value.kind == NodeKind::kMapping && depth < kSectionDepth)
      setting.keys = settings_of(path, value, depth + 1);
  }
  return setting;
}

Settings settings_of(const std::string& path, const ConfigNode& mapping, int depth) {
  Settings settings;
  for (std::size_t i = 0; i < mapping.items.size(); i += 2) {
    settings.push_back(config_setting(path, mapping.items[i], mapping.items[i + 1], depth));
  }
  return settings;
}

// Such that reading it gives `word` back.
void emit_word(const Option& option, const std::string& word, YAML::Emitter& out) {
  if (has_typographic_quotes(word) || word.size() != trim(word).size()) out << YAML::DoubleQuoted;
  const bool is_path = option.names_files() && !option.is_structured();
  out << (is_path ? replace_all(word, "$", "$$") : word);
}

}  // namespace

Settings read_config(const std::string& path) {
  return settings_of(path, parse_config(path), 0);
}

std::string format_config(const OptionTable& table, Words left_out) {
  left_out.insert(left_out.end(), {"config", "save_config"});
  YAML::Emitter out;
  out << YAML::BeginMap;
  for (const Option& option : table.options()) {
    if (!table.given(option.name()) || std::ranges::count(left_out, option.name()) > 0) continue;
    out << option.name();
    if (option.is_list()) out << YAML::Flow << YAML::BeginSeq;
    for (const std::string& word : option.value()) emit_word(option, word, out);
    if (option.is_list()) out << YAML::EndSeq;
  }
  out << YAML::EndMap;
  return std::string(out.c_str()) + "\n";
}

}  // namespace onmt
