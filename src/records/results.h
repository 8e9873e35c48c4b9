// The files of the structs in medley/results.h.
#pragma once

#include "core/versioned.h"
#include "medley/results.h"

namespace medley {

inline constexpr const char* kMetricsFile = "metrics.jsonl";
inline constexpr const char* kSummaryFile = "summary.json";

Json to_json(const RoundMetrics& metrics);
Json to_json(const RunSummary& summary);

/// The lines of a text, as far as they are whole. Errors name `file` and a line, counting from `first_line`.
std::vector<RoundMetrics> parse_metrics(std::string_view text, const fs::path& file, int64_t first_line = 1);

/// That of a run which has ended, even if it has been taken further since.
std::optional<RunSummary> find_summary(const fs::path& run_folder);

}  // namespace medley
