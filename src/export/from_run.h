#pragma once

#include "export/exported.h"
#include "federation/trained.h"

namespace medley {

/// The client that `word` stands for: the one of exactly that name, or else of that name in any letter case, or else
/// of that number. Throws InputError if there is none.
int find_client(const DataSummary& data_summary, const std::string& word);

/// A client's predictor of this name, or with an empty name the method's own. Throws InputError if it has no such one.
/// It takes its thresholds from the performance in the folder `results`, if that is of this predictor and round.
Exported exported_from(const Plan& plan, Json preprocessing, int client, int round,
                       const std::vector<Predictor>& predictors, const fs::path& results,
                       const std::string& predictor = "");

/// The same from a run's checkpoint.
Exported export_from_run(const Experiment& experiment, const RunFolder& folder, int client,
                         const std::string& predictor, const Moment& moment, const Warn& warn = {});

/// The model that all clients share, from the server's state alone. Of `corpus`, no sample is read. Throws InputError
/// if the method has none.
Exported export_common(const Plan& plan, const Corpus& corpus, const RunFolder& folder, const Moment& moment,
                       const Warn& warn);
/// The same from a simulation, whose validation rows also give it thresholds.
Exported export_common(const Experiment& experiment, const RunFolder& folder, const Moment& moment, const Warn& warn);

}  // namespace medley
