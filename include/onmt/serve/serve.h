// Serves models over HTTP, with LibreTranslate's and OpenNMT-py's routes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "onmt/infer/documents.h"

namespace onmt {

// Fields are named after their options.
struct ServeOptions {
  std::string host = "127.0.0.1";
  int port = 5000;
  std::string url_root = "/translator";
  std::string api_keys;
  Words allow_origins;
  bool debug = false;
  double max_body_mb = 8;
  int max_text_length = 1'000'000;
  int max_queue = 256;
  int max_connections = 1000;
  // Times, as parse_duration reads them.
  std::string idle_timeout = "30s";
  std::string shutdown_timeout = "60s";
  std::string reload_interval = "5s";

  void declare(OptionTable& table);
};

// Those of `translate`'s options that mean something to a server. Each model has its own.
struct ServedModelOptions {
  std::string adapter;
  JobOptions job;
  TextOptions text;
  TranslateOptions translate;
  DocumentOptions documents;
  bool map_weights = false;

  void declare(OptionTable& table);
};

struct ServedModel {
  int id = 0;
  Words files;           // what -model takes; several are an ensemble
  OptionValues options;  // the user's, of ServedModelOptions
  // Its GPU among the server's, from 0, or -1 for the CPU. By default it has all of them.
  std::optional<int> card;

  // The rest are from conf.json.
  std::string place;  // "FILE, model N", or empty for a model from -models
  bool load = true;   // at the start, rather than on its first request
  double timeout = -1;
  bool unload_on_timeout = false;  // rather than only leave the GPU
  std::string opt_json = "{}";     // these two as /models lists them
  std::string tokenizer_json;
};

// Reads OpenNMT-py's conf.json. Each model's `options` are its "opt", unchecked, and what its
// "tokenizer" comes to. Throws UserError.
std::vector<ServedModel> read_model_config(const std::string& path);

// Loads the models and serves until SIGTERM or SIGINT. Throws UserError or DeviceError before it
// listens, and RunError if it had to stop with requests unanswered.
void run_server(const ServeOptions& options, const DeviceOptions& devices,
                std::vector<ServedModel> models);

}  // namespace onmt
