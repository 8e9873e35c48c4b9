#pragma once

#include "medley/results.h"
#include "report/html.h"

namespace medley {

/// Writes report.html for a folder that has only a performance, coefficients or both, with their figures and tables.
void write_performance_page(const fs::path& folder, const std::string& subject);

/// Writes evaluation.json into a folder and, if it has a performance, that with its page.
void write_evaluation(const ModelEvaluation& evaluation, const fs::path& folder, const std::string& subject);

namespace report {

/// Saves each figure and table under the folder, and returns the sections that show them.
std::vector<Section> publish_exhibits(const fs::path& folder, const std::optional<Performance>& performance,
                                      const std::optional<Coefficients>& coefficients);

/// Sentences on the chief measures, for a verdict.
Names chief_findings(const Performance& performance);

}  // namespace report
}  // namespace medley
