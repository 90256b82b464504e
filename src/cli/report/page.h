// The HTML page of `onmt report`.
#pragma once

#include <string>
#include <vector>

#include "cli/report/run_metrics.h"

namespace onmt {

// One HTML page that compares the runs. It has no script and loads nothing.
std::string report_page(const std::vector<RunMetrics>& runs);

}  // namespace onmt
