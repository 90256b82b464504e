// Declares the options of the server and of each of its models.
#include "onmt/checkpoint/adapter.h"
#include "onmt/serve/serve.h"

namespace onmt {

void ServeOptions::declare(OptionTable& table) {
  table.group("Server");
  table
      .add("host", &host,
           "Address to listen on. The default admits only this machine, and 0.0.0.0 everyone")
      .alias("ip");
  table.add("port", &port, "Port to listen on; 0 picks a free one").range(0, 65535);
  table.add("url_root", &url_root, "What the URLs of OpenNMT-py's routes begin with");
  table.add("api_keys", &api_keys, "File with one key per line, of which a request must give one")
      .reads();
  table.add("allow_origins", &allow_origins,
            "Web sites whose pages may use the server, as https://example.org, or *. Behind a "
            "proxy, list the server's own public address");
  table.add("reload_interval", &reload_interval,
            "Time between looks for a newer version of each model; 0 never looks");
  table.add("debug", &debug, "Log each request's route, status and time, though never its text")
      .alias("d");

  table.group("Limits");
  table.add("max_body_mb", &max_body_mb, "Largest body of a request, in MiB").range(0.001, 256);
  table.add("max_text_length", &max_text_length, "Most characters to translate in one request")
      .range(1);
  table
      .add("max_queue", &max_queue,
           "Most requests being translated or waiting for it; half of them may be large")
      .range(1, 16384);
  table
      .add("max_connections", &max_connections,
           "Most open connections; beyond them, an idle one is closed")
      .range(1, 1e6);
  table.add("idle_timeout", &idle_timeout,
            "Time that a client may take to send a request's header, or stall in its body");
  table.add("shutdown_timeout", &shutdown_timeout,
            "Time that the requests in hand get to finish after SIGTERM or SIGINT");
}

void ServedModelOptions::declare(OptionTable& table) {
  declare_adapter(table, &adapter);
  table.add("map_weights", &map_weights,
            "On the CPU, read fp32 weights where they lie in their file. It saves a copy of them, "
            "but overwriting that file, rather than replacing it, then fails requests or stops the "
            "server");
  job.declare_engine(table);
  text.declare(table);
  translate.declare(table);
  documents.declare(table);
  table.remove({"input_format"});
  // They write to the output or put users' text in the log.
  table.remove({"with_score", "gold_align", "verbose", "attn_debug", "align_debug", "report_time"});
}

}  // namespace onmt
