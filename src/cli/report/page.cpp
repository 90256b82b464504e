// The HTML page of `onmt report`.
#include "cli/report/page.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "cli/report/chart.h"
#include "onmt/base/units.h"

namespace onmt {
namespace {

constexpr const char* kPageHead = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Training report</title>
<style>
:root { color-scheme: light dark; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1200px; margin: 2em auto; padding: 0 1em; }
h2, h3 { margin: 1.3em 0 .4em; overflow-wrap: anywhere; }
table { border-collapse: collapse; width: 100%; }
th, td { text-align: left; vertical-align: top; padding: .3em .8em .3em 0; }
td { border-top: 1px solid #8884; overflow-wrap: anywhere; }
.samples { table-layout: fixed; white-space: pre-wrap; }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(340px, 100%), 1fr)); gap: 0 2em; }
.key { display: inline-block; width: .8em; height: .8em; margin-right: .4em; border-radius: 2px; }
.bar { display: flex; height: 1.3em; margin-bottom: .2em; background: #8883; }
.share { margin-right: 1.5em; white-space: nowrap; }
.differs { font-weight: 600; background: #8882; }
#recipe { width: auto; min-width: 50%; }
#recipe td { padding: .1em 2em .1em .3em; }
summary { cursor: pointer; }
svg text { font-size: 15px; fill: currentColor; }
polyline { fill: none; stroke-width: 1.6; stroke-linejoin: round; }
.grid { stroke: #8884; }
.restart { stroke-dasharray: 4 4; opacity: .7; }
</style></head><body>
<h1>Training report</h1>
)";

// Okabe and Ito's palette, which colour-blind readers can tell apart.
constexpr std::array kPalette = {"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"};
constexpr std::size_t kMostSampledValidations = 20;

struct ChartKind {
  const char* title;
  MetricsField field;
};

constexpr ChartKind kTrainingCharts[] = {{"Training loss per token", MetricsField::kXent},
                                         {"Learning rate", MetricsField::kLearningRate},
                                         {"Target tokens per second", MetricsField::kSpeed}};
constexpr ChartKind kValidationCharts[] = {{"Validation loss per token", MetricsField::kXent},
                                           {"Validation BLEU", MetricsField::kBleu},
                                           {"Validation chrF", MetricsField::kChrf}};

constexpr std::pair<MetricsField, const char*> kTimeShares[] = {
    {MetricsField::kCompute, "compute"},
    {MetricsField::kDataWait, "data wait"},
    {MetricsField::kExchange, "gradient exchange"},
    {MetricsField::kValidation, "validation"},
    {MetricsField::kSaving, "saving"},
};

const char* palette_colour(std::size_t index) {
  return kPalette[index % kPalette.size()];
}

std::string html_text(const std::string& text) {
  std::string html;
  for (const char letter : text) {
    const bool special = letter == '<' || letter == '>' || letter == '&' || letter == '\0';
    html += special ? fmt::format("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return html;
}

std::string colour_key(std::size_t index) {
  return fmt::format("<span class='key' style='background:{}'></span>", palette_colour(index));
}

std::vector<ChartPoint> points_of(const MetricsRecords& records, MetricsField field) {
  std::vector<ChartPoint> points;
  for (const MetricsRecord& record : records) {
    if (record[field]) points.push_back({record.step, *record[field]});
  }
  return points;
}

// The mean over time of a field of the training records, each of which covers one interval.
double mean_over_time(const RunMetrics& run, MetricsField field) {
  double sum = 0;
  double total_seconds = 0;
  double previous_seconds = 0;
  for (const MetricsRecord& record : run.training) {
    if (!record[field] || !record[MetricsField::kSeconds]) continue;
    const double seconds = *record[MetricsField::kSeconds];
    const double interval = std::max(seconds - std::exchange(previous_seconds, seconds), 0.0);
    sum += interval * *record[field];
    total_seconds += interval;
  }
  return total_seconds > 0 ? sum / total_seconds : 0;
}

template <typename Order>
std::string best_cell(const std::vector<ChartPoint>& points, Order better) {
  if (points.empty()) return "";
  const ChartPoint best = std::ranges::min(points, better, &ChartPoint::value);
  return fmt::format("{} at step {}", short_number(best.value), best.step);
}

std::string state_cell(const RunMetrics& run) {
  if (run.ended_by == "divergence") return "diverged";
  if (!run.ended_by.empty()) return "finished, by -" + html_text(run.ended_by);
  if (!run.train_steps) return "not recorded";
  if (*run.train_steps <= 0) return "unfinished";
  return fmt::format("unfinished, {:.0f}% of {} steps",
                     std::floor(100 * run.last.step / *run.train_steps), *run.train_steps);
}

std::string summary_table(const std::vector<RunMetrics>& runs) {
  std::string html =
      "<table id='runs'><tr><th>Run<th>State<th>Steps<th>Time<th>Work<th>Restarts<th>Target "
      "tokens/s\n";
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const RunMetrics& run = runs[i];
    const MetricsRecord& last = run.last;
    html +=
        fmt::format("<tr><td>{}{}<td>{}<td>{}<td>{}<td>{}<td>{}<td>{}\n", colour_key(i),
                    html_text(run.name), state_cell(run), last.step,
                    last[MetricsField::kSeconds]
                        ? spelled_duration(std::clamp(*last[MetricsField::kSeconds], 0.0, 1e15))
                        : "",
                    last[MetricsField::kFlop] ? spelled_flop(*last[MetricsField::kFlop]) : "",
                    run.restarts.size(), short_number(mean_over_time(run, MetricsField::kSpeed)));
  }
  return html + "</table>\n";
}

std::string scores_table(const std::vector<RunMetrics>& runs) {
  std::string rows;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    for (const auto& [name, records] : runs[i].validation) {
      rows += fmt::format("<tr><td>{}{}<td>{}<td>{}<td>{}<td>{}\n", colour_key(i),
                          html_text(runs[i].name), html_text(name),
                          best_cell(points_of(records, MetricsField::kXent), std::less()),
                          best_cell(points_of(records, MetricsField::kBleu), std::greater()),
                          best_cell(points_of(records, MetricsField::kChrf), std::greater()));
    }
  }
  if (rows.empty()) return "";
  return "<h2>Best validation scores</h2><table "
         "id='scores'><tr><th>Run<th>Set<th>Loss<th>BLEU<th>chrF\n" +
         rows + "</table>\n";
}

// `records` has an entry for each run, which is null for one that has none.
std::string titled_chart(const std::string& title, MetricsField field,
                         const std::vector<RunMetrics>& runs,
                         const std::vector<const MetricsRecords*>& records, bool dotted) {
  std::vector<ChartSeries> all_series;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    if (records[i] == nullptr) continue;
    std::vector<ChartPoint> points = points_of(*records[i], field);
    if (points.empty()) continue;
    all_series.push_back({palette_colour(i), std::move(points), runs[i].restarts, dotted});
  }
  return all_series.empty()
             ? ""
             : fmt::format("<div><h3>{}</h3>{}</div>\n", title, line_chart(all_series));
}

std::string chart_section(const std::vector<RunMetrics>& runs) {
  std::vector<const MetricsRecords*> training;
  std::map<std::string, std::vector<const MetricsRecords*>> by_set;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    training.push_back(&runs[i].training);
    for (const ReportedSet& set : runs[i].validation) {
      by_set[set.name].resize(runs.size());
      by_set[set.name][i] = &set.records;
    }
  }
  std::string html =
      "<h2>Curves</h2><p>By update. A dashed line marks a restart.</p><div class='charts'>\n";
  for (const auto& [title, field] : kTrainingCharts)
    html += titled_chart(title, field, runs, training, false);
  for (const auto& [name, records] : by_set) {
    const std::string of_set = by_set.size() > 1 ? ": " + html_text(name) : "";
    for (const auto& [title, field] : kValidationCharts) {
      html += titled_chart(title + of_set, field, runs, records, true);
    }
  }
  return html + "</div>\n";
}

std::string recipe_table(const std::vector<RunMetrics>& runs) {
  std::set<std::string> names;
  std::string html =
      "<h2>Recipe</h2><p>The options that differ from their defaults, as of the last "
      "job.</p><table id='recipe'><tr><th>Option";
  for (std::size_t i = 0; i < runs.size(); ++i) {
    html += fmt::format("<th>{}{}", colour_key(i), html_text(runs[i].name));
    for (const auto& [name, value] : runs[i].recipe) names.insert(name);
  }
  // The rows in which the runs differ come first.
  std::string common;
  for (const std::string& name : names) {
    std::set<std::string> values;
    std::string cells = "<td>-" + html_text(name);
    for (const RunMetrics& run : runs) {
      const auto found =
          std::ranges::find(run.recipe, name, &std::pair<std::string, std::string>::first);
      const char* absent = run.recipe.empty() ? "not recorded" : "default";
      const std::string value = found == run.recipe.end() ? absent : html_text(found->second);
      if (!run.recipe.empty()) values.insert(value);
      cells += "<td>" + value;
    }
    (values.size() > 1 ? html : common) +=
        (values.size() > 1 ? "\n<tr class='differs'>" : "\n<tr>") + cells;
  }
  return names.empty() ? "" : html + common + "</table>\n";
}

std::string time_share_bar(const RunMetrics& run) {
  std::string bar;
  std::string legend;
  std::size_t index = 0;
  for (const auto& [field, label] : kTimeShares) {
    const double percent = 100 * mean_over_time(run, field);
    bar += fmt::format("<div style='width:{:.2f}%;background:{}'></div>", percent,
                       palette_colour(index));
    legend += fmt::format("<span class='share'>{}{} {:.1f}%</span> ", colour_key(index++), label,
                          percent);
  }
  return fmt::format("<h3>{}</h3><div class='bar'>{}</div>{}\n", html_text(run.name), bar, legend);
}

// The newest validation is open; a selection of the earlier ones is folded.
std::string sample_tables(const RunMetrics& run, const ReportedSet& set) {
  std::vector<const MetricsRecord*> sampled;
  for (const MetricsRecord& record : set.records) {
    if (!record.samples.empty()) sampled.push_back(&record);
  }
  if (sampled.empty()) return "";
  std::ranges::reverse(sampled);
  std::string html = fmt::format("<h3>{}{}</h3>\n", html_text(run.name),
                                 run.validation.size() > 1 ? ": " + html_text(set.name) : "");
  for (std::size_t i = 0; i < sampled.size(); i += sampled.size() / kMostSampledValidations + 1) {
    html += fmt::format(
        "<details{}><summary>Step {}</summary><table class='samples'>"
        "<tr><th>Source<th>Translation<th>Reference",
        i == 0 ? " open" : "", sampled[i]->step);
    for (const ReportedSample& sample : sampled[i]->samples) {
      html += fmt::format("<tr><td dir='auto'>{}<td dir='auto'>{}<td dir='auto'>{}",
                          html_text(sample.source), html_text(sample.translation),
                          html_text(sample.reference));
    }
    html += "</table></details>\n";
  }
  return html;
}

}  // namespace

std::string report_page(const std::vector<RunMetrics>& runs) {
  std::string html = kPageHead + summary_table(runs) + scores_table(runs) + chart_section(runs);
  html += "<h2>Where the time went</h2>\n";
  std::string samples;
  for (const RunMetrics& run : runs) {
    html += time_share_bar(run);
    for (const ReportedSet& set : run.validation) samples += sample_tables(run, set);
  }
  if (!samples.empty()) html += "<h2>Sample translations</h2>\n" + samples;
  return html + recipe_table(runs) + "</body></html>\n";
}

}  // namespace onmt
