// The routes of OpenNMT-py's server.
#include <fmt/format.h>

#include <cmath>
#include <numeric>
#include <set>

#include "onmt/text/utf8.h"
#include "serve/models/model_config.h"
#include "serve/routes/route.h"

namespace onmt {
namespace {

// OpenNMT-py's server reports an unknown id or a model's failure with status 200, and its clients
// rely on that.
template <Json (*Handle)(RouteCall&)>
HttpResponse with_errors_as_replies(RouteCall& call) {
  try {
    return json_response(Handle(call));
  } catch (const UserError& error) {
    return error_response(RouteFamily::kOpenNmt, HttpStatus::kOk, error.what());
  } catch (const HttpError& error) {
    if (error.status < HttpStatus::kInternalError) throw;
    return error_response(RouteFamily::kOpenNmt, HttpStatus::kOk, error.what());
  }
}

int model_id_of(std::string_view digits) {
  if (const auto id = parse_integer<int>(digits)) return *id;
  throw UserError(fmt::format("No such model '{:.40}'", digits));
}

// For each token, the word that it is part of, by SentencePiece's spacers or else by joiners.
std::vector<std::size_t> words_of_tokens(const Tokens& tokens) {
  const auto has_spacer = [](const std::string& token) { return token.starts_with("▁"); };
  const auto first_spacer = std::ranges::find_if(tokens, has_spacer);
  std::vector<std::size_t> words;
  for (auto token = tokens.begin(); token != tokens.end(); ++token) {
    if (words.empty()) {
      words.push_back(0);
      continue;
    }
    const bool joined =
        token->starts_with("￭") || token[-1].ends_with("￭") || token[-1].ends_with("@@");
    const bool starts = first_spacer == tokens.end() ? !joined : has_spacer(*token);
    words.push_back(words.back() + (starts ? 1 : 0));
  }
  return words;
}

// "align" has source-target pairs of words. "align_score" has, for each target token, its word and
// the share of its attention that went to the token it is aligned with.
void add_alignment(const Translation& line, int rank, Json& item) {
  const Alternative& alternative = line.alternatives[rank];
  if (alternative.links.empty()) return;
  const std::vector<std::size_t> target_words = words_of_tokens(alternative.tokens);
  Tokens source;
  Words scores;
  for (std::size_t i = 0; i < line.segments.size(); ++i) {
    const Tokens& tokens = line.segments[i].encoded.tokens;
    source.insert(source.end(), tokens.begin(), tokens.end());
    const Hypothesis& hypothesis = line.hypotheses[i][rank];
    for (std::size_t step = 0; step < hypothesis.ids.size(); ++step) {
      const auto row = std::span(hypothesis.alignment).subspan(step * tokens.size(), tokens.size());
      const double share = std::ranges::max(row) / std::accumulate(row.begin(), row.end(), 0.0);
      scores.push_back(fmt::format("{}-{:.5f}", target_words.at(scores.size()), share));
    }
  }
  const std::vector<std::size_t> source_words = words_of_tokens(source);
  std::set<std::pair<std::size_t, std::size_t>> links;
  for (const auto& [from, to] : alternative.links) {
    links.emplace(source_words.at(from), target_words.at(to));
  }
  Words pairs;
  for (const auto& [from, to] : links) pairs.push_back(fmt::format("{}-{}", from, to));
  item["align"].push_back(join(pairs, " "));
  item["align_score"].push_back(join(scores, " "));
}

std::vector<SourceLine> lines_of_items(const RouteCall& call, const Json& items) {
  const auto is_item = [](const Json& item) {
    return item.contains("src") && item["src"].is_string() &&
           (!item.contains("ref") || item["ref"].is_string() || item["ref"].is_null());
  };
  if (!items.is_array() || items.empty() || !std::all_of(items.begin(), items.end(), is_item)) {
    throw invalid_request(R"(the body must be a list like [{"id": 0, "src": "A dog runs."}])");
  }
  std::size_t characters = 0;
  std::vector<SourceLine> lines;
  for (const Json& item : items) {
    const auto& source = item["src"].get_ref<const std::string&>();
    SourceLine& line =
        lines.emplace_back(SourceLine{std::string(trim(without_byte_order_marks(source)))});
    if (item.contains("ref") && item["ref"].is_string()) line.prefix = item["ref"];
    line.number = lines.size() - 1;
    characters += count_code_points(source);
  }
  call.check_size(characters, lines.size());
  return lines;
}

Json translate_items(RouteCall& call) {
  const Json items = call.json_body();
  const std::vector<SourceLine> lines = lines_of_items(call, items);
  const Json id = items[0].value("id", Json(0));
  const ModelLease lease =
      call.server.models.acquire(model_id_of(id.is_string() ? id.get<std::string>() : id.dump()));
  TranslationOrder order = lease.model->order();
  if (lease.search) order.options.search = *lease.search;
  const int n_best = order.options.search.n_best;
  const std::vector<Translation> translations = call.translate(lease, lines, std::move(order));
  Json ranks = Json::array();
  for (int rank = 0; rank < n_best; ++rank) {
    for (std::size_t i = 0; i < lines.size(); ++i) {
      const auto& source = items[i]["src"].get_ref<const std::string&>();
      const Alternative& alternative = translations[i].alternatives[rank];
      Json item = {{"src", source},
                   {"tgt", with_margins_of(source, alternative.text)},
                   {"n_best", n_best},
                   {"pred_score", alternative.score}};
      add_alignment(translations[i], rank, item);
      ranks[rank].push_back(std::move(item));
    }
  }
  return ranks;
}

HttpResponse list_models(RouteCall& call) {
  Json models = Json::array();
  for (const ModelStatus& model : call.server.models.list()) {
    const ServedModel& spec = model.spec;
    Json item = {{"model_id", spec.id},
                 {"opt", Json::parse(spec.opt_json)},
                 {"models", spec.files},
                 {"loaded", model.loaded},
                 {"timeout", spec.timeout}};
    if (const auto whole = std::llround(spec.timeout); whole == spec.timeout)
      item["timeout"] = whole;
    if (!spec.tokenizer_json.empty()) item["tokenizer"] = Json::parse(spec.tokenizer_json);
    models.push_back(std::move(item));
  }
  return json_response(models);
}

Json clone_model(RouteCall& call) {
  const Json body = call.json_body();
  if (!body.is_object() || !body.value("timeout", Json(-1)).is_number()) {
    throw invalid_request(R"(the body must be like {"opt": {"beam_size": 2}, "timeout": -1})");
  }
  const Stopwatch stopwatch;
  const Json opt = body.value("opt", Json());
  ModelStore& models = call.server.models;
  const int id = models.clone(model_id_of(call.parameter),
                              opt.is_null() ? std::nullopt : std::optional(options_of_json(opt)),
                              opt.dump(), body.value("timeout", -1.0));
  models.acquire(id);
  return {{"status", "ok"}, {"model_id", id}, {"load_time", stopwatch.seconds()}};
}

// The reply names the model's id, also when it reports an error.
template <void (*Change)(ModelStore&, int)>
Json change_model(RouteCall& call) {
  const int id = model_id_of(call.parameter);
  try {
    Change(call.server.models, id);
  } catch (const UserError& error) {
    return {{"model_id", id}, {"status", "error"}, {"error", error.what()}};
  }
  return {{"model_id", id}, {"status", "ok"}};
}

void unload_model(ModelStore& models, int id) {
  models.unload(id);
}

// As in OpenNMT-py, the model's next request brings it back to the GPU.
void move_to_cpu(ModelStore& models, int id) {
  if (models.is_on_gpu(id)) models.unload(id);
}

void move_to_gpu(ModelStore& models, int id) {
  if (!models.is_on_gpu(id)) {
    throw UserError(fmt::format("Model {} was given no GPU; see -gpuid, or its \"gpu\"", id));
  }
  models.acquire(id);
}

constexpr const char* kModelStatusSchema = R"({
  "type": "object", "required": ["model_id", "status"],
  "properties": {"model_id": {"type": "integer"}, "status": {"const": "ok"},
                 "load_time": {"type": "number"}}})";

template <void (*Change)(ModelStore&, int)>
Route control_route(const char* path, const char* summary) {
  return {.method = "GET",
          .path = path,
          .summary = summary,
          .handle = with_errors_as_replies<change_model<Change>>,
          .access = RouteAccess::kControl,
          .waits = true,
          .reply = kModelStatusSchema};
}

}  // namespace

std::vector<Route> opennmt_routes() {
  return {
      {.method = "POST",
       .path = "/translate",
       .summary = "Translate sentences with the first item's model; the reply is [rank][sentence]",
       .handle = with_errors_as_replies<translate_items>,
       .access = RouteAccess::kKey,
       .waits = true,
       .body = R"({"type": "array", "minItems": 1, "items": {
         "type": "object", "required": ["src"],
         "properties": {"src": {"type": "string"}, "id": {"type": "integer", "default": 0},
                        "ref": {"type": ["string", "null"],
                                "description": "How the translation starts, with tgt_file_prefix"}}}})",
       .reply = R"({"type": "array", "items": {"type": "array", "items": {
         "type": "object", "required": ["src", "tgt", "n_best", "pred_score"],
         "properties": {"src": {"type": "string"}, "tgt": {"type": "string"},
                        "n_best": {"type": "integer"}, "pred_score": {"type": "number"},
                        "align": {"type": "array", "items": {"type": "string"}},
                        "align_score": {"type": "array", "items": {"type": "string"}}}}}})"},
      {.method = "GET",
       .path = "/models",
       .summary = "List the models",
       .handle = list_models,
       .access = RouteAccess::kKey,
       .reply = R"({"type": "array", "items": {
         "type": "object", "required": ["model_id", "opt", "models", "loaded", "timeout"],
         "properties": {"model_id": {"type": "integer"}, "opt": {"type": "object"},
                        "models": {"type": "array", "items": {"type": "string"}},
                        "loaded": {"type": "boolean"}, "timeout": {"type": "number"},
                        "tokenizer": {"type": "object"}}}})"},
      {.method = "POST",
       .path = "/clone_model/{id}",
       .summary = "Give the same weights a new id, with other search options",
       .handle = with_errors_as_replies<clone_model>,
       .access = RouteAccess::kControl,
       .waits = true,
       .body = R"({"type": "object",
                   "properties": {"opt": {"type": "object"}, "timeout": {"type": "number"}}})",
       .reply = kModelStatusSchema},
      control_route<unload_model>("/unload_model/{id}", "Free a model until its next request"),
      control_route<move_to_cpu>("/to_cpu/{id}", "Free its GPU memory until its next request"),
      control_route<move_to_gpu>("/to_gpu/{id}", "Load it onto its GPU now"),
      health_route()};
}

}  // namespace onmt
