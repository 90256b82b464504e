// The HTML page of `onmt report`.
#include "cli/report/page.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "cli/report/chart.h"

namespace onmt {
namespace {

constexpr const char* kPageHead = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Training report</title>
<style>
:root { color-scheme: light dark; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1100px; margin: 2em auto; padding: 0 1em; }
h2, h3 { margin: 1.3em 0 .4em; overflow-wrap: anywhere; }
table { border-collapse: collapse; width: 100%; }
th, td { text-align: left; vertical-align: top; padding: .3em .8em .3em 0; }
td { border-top: 1px solid #8884; overflow-wrap: anywhere; }
.samples { table-layout: fixed; white-space: pre-wrap; }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(420px, 100%), 1fr)); gap: 0 2em; }
.key { display: inline-block; width: .8em; height: .8em; margin-right: .4em; border-radius: 2px; }
.bar { display: flex; height: 1.3em; margin-bottom: .2em; background: #8883; }
.share { margin-right: 1.5em; white-space: nowrap; }
summary { cursor: pointer; }
svg text { font-size: 12px; fill: currentColor; }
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
  const char* field;
  bool validation;
};

constexpr ChartKind kChartKinds[] = {
    {"Training loss per token", "xent", false},
    {"Validation loss per token", "xent", true},
    {"Validation BLEU", "bleu", true},
    {"Validation chrF", "chrf", true},
    {"Learning rate", "learning_rate", false},
    {"Target tokens per second", "tgt_tokens_per_s", false},
};

constexpr std::pair<const char*, const char*> kTimeShares[] = {
    {"compute", "compute"},       {"data_wait", "data wait"}, {"exchange", "gradient exchange"},
    {"validation", "validation"}, {"saving", "saving"},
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

std::vector<ChartPoint> points_of(const std::vector<MetricsRecord>& records, const char* field) {
  std::vector<ChartPoint> points;
  for (const MetricsRecord& record : records) {
    if (record.numbers.contains(field)) points.push_back({record.step, record.numbers.at(field)});
  }
  return points;
}

// The mean over time of a field of the training records, each of which covers one interval.
double mean_over_time(const RunMetrics& run, const char* field) {
  double sum = 0;
  double total_seconds = 0;
  double previous_seconds = 0;
  for (const MetricsRecord& record : run.training) {
    if (!record.numbers.contains(field) || !record.numbers.contains("seconds")) continue;
    const double seconds = record.numbers.at("seconds");
    const double interval = std::max(seconds - std::exchange(previous_seconds, seconds), 0.0);
    sum += interval * record.numbers.at(field);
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

std::string duration_cell(const std::vector<ChartPoint>& seconds) {
  if (seconds.empty()) return "";
  const double total = seconds.back().value;
  if (total < 120) return fmt::format("{:.1f} s", total);
  return total < 7200 ? fmt::format("{:.1f} min", total / 60)
                      : fmt::format("{:.1f} h", total / 3600);
}

std::string summary_table(const std::vector<RunMetrics>& runs) {
  std::string html =
      "<table id='runs'><tr><th>Run<th>Steps<th>Time<th>Restarts<th>Target tokens/s"
      "<th>Best validation loss<th>Best BLEU\n";
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const RunMetrics& run = runs[i];
    html += fmt::format("<tr><td>{}{}<td>{}<td>{}<td>{}<td>{}<td>{}<td>{}\n", colour_key(i),
                        html_text(run.name),
                        (run.training.empty() ? run.validation : run.training).back().step,
                        duration_cell(points_of(run.training, "seconds")), run.restarts.size(),
                        short_number(mean_over_time(run, "tgt_tokens_per_s")),
                        best_cell(points_of(run.validation, "xent"), std::less()),
                        best_cell(points_of(run.validation, "bleu"), std::greater()));
  }
  return html + "</table>\n";
}

std::string chart_section(const std::vector<RunMetrics>& runs) {
  std::string html =
      "<h2>Curves</h2><p>By update. A dashed line marks a restart.</p><div class='charts'>\n";
  for (const ChartKind& kind : kChartKinds) {
    std::vector<ChartSeries> all_series;
    for (std::size_t i = 0; i < runs.size(); ++i) {
      auto points = points_of(kind.validation ? runs[i].validation : runs[i].training, kind.field);
      if (points.empty()) continue;
      all_series.push_back(
          {palette_colour(i), std::move(points), runs[i].restarts, kind.validation});
    }
    if (all_series.empty()) continue;
    html += fmt::format("<div><h3>{}</h3>{}</div>\n", kind.title, line_chart(all_series));
  }
  return html + "</div>\n";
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
std::string sample_tables(const RunMetrics& run) {
  std::vector<const MetricsRecord*> sampled;
  for (const MetricsRecord& record : run.validation) {
    if (!record.samples.empty()) sampled.push_back(&record);
  }
  if (sampled.empty()) return "";
  std::ranges::reverse(sampled);
  std::string html = fmt::format("<h3>{}</h3>\n", html_text(run.name));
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
  std::string html = kPageHead + summary_table(runs) + chart_section(runs);
  html += "<h2>Where the time went</h2>\n";
  std::string samples;
  for (const RunMetrics& run : runs) {
    html += time_share_bar(run);
    samples += sample_tables(run);
  }
  if (!samples.empty()) html += "<h2>Sample translations</h2>\n" + samples;
  return html + "</body></html>\n";
}

}  // namespace onmt
