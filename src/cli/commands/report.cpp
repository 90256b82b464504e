// The command `onmt report`.
#include "cli/command.h"
#include "cli/report/page.h"
#include "onmt/base/log.h"
#include "onmt/base/whole_output.h"

namespace onmt {
namespace {

class ReportCommand final : public Command {
 public:
  ReportCommand() {
    summary = "Draw one run, or compare several, on a self-contained HTML page";
    examples =
        "onmt report -model run/ende -output ende.html\n"
        "onmt report -model run/base run/big -output comparison.html";

    table.add("model", &runs_, "The runs: each one's -save_model prefix, or its metrics file.")
        .reads(FileKind::kRun);
    table.add("output", &output_, "The page to write; standard output if there is none.")
        .writes(FileKind::kPage);
  }

  ExitStatus run() override {
    if (runs_.empty()) throw UserError("-model is required: the -save_model prefix of a run");
    std::vector<RunMetrics> runs;
    for (const std::string& run : runs_) runs.push_back(read_run_metrics(run));
    write_whole_output(output_.empty() ? "-" : output_, report_page(runs));
    if (!output_.empty()) log::info("Wrote " + output_);
    return ExitStatus::kFinished;
  }

 private:
  Words runs_;
  std::string output_;
};

}  // namespace

std::unique_ptr<Command> make_report_command() {
  return std::make_unique<ReportCommand>();
}

}  // namespace onmt
