// Running, resuming and comparing federations, and using their models. Calls on different threads do not disturb each
// other. Bad input is an InputError, thrown before anything is written; after any other error a run can be resumed.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "medley/method.h"
#include "medley/results.h"

namespace medley {

/// This release's number, such as "0.1.0".
std::string_view version();

/// What to run.
struct Study {
  fs::path config;  ///< A TOML file. It may be left empty.
  Names settings;   ///< Each is KEY=VALUE, as after `--set`, and overrides the file.
  /// Data in place of `data.path`, named as in an npz file: "x", "y", and any that `data.client` or another key names.
  /// The run folder gets no copy of it, so resume() and export_model() need it again.
  Arrays arrays;
};

enum class Device : uint8_t { kCpu, kCuda };

class Cluster;

/// How and where to compute. Pointers may be null, and must outlive the call.
struct RunOptions {
  int workers = 0;  ///< Clients to run at once, and cores to use. 0 takes all that the process has.
  Device device = Device::kCpu;
  bool profile = false;  ///< Writes profile.json.
  Observer* observer = nullptr;
  /// Once this is true, the call soon throws Interrupted. Any thread or a signal handler may set it.
  const std::atomic<bool>* cancel = nullptr;
  Cluster* cluster = nullptr;  ///< Spreads the clients over its ranks.
  Methods methods;             ///< Beside the built-in ones.
};

/// The MPI job that this process was started in, if it is one of several ranks. A process has at most one.
class Cluster {
 public:
  Cluster();
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  /// On rank 0 it dismisses the others.
  ~Cluster();

  /// On any rank but 0, hosts clients for each of that rank's runs until it is dismissed, and returns true.
  bool serve(const RunOptions& options);
  /// Null without a job.
  class World* world() const { return world_.get(); }

 private:
  std::unique_ptr<class World> world_;
};

struct RunResult {
  fs::path folder;
  RunSummary summary;
};

/// Trains a federation in the new folder `out`, or with an empty path in one under runs/.
RunResult run(const Study& study, const fs::path& out, const RunOptions& options = {});

struct Resumption {
  std::optional<int64_t> rounds;  ///< To end after this round instead.
  Arrays arrays;                  ///< Those of the Study, if it had any.
};

/// Goes on from a run's last checkpoint, to the digest that an unbroken run has.
RunResult resume(const fs::path& folder, const Resumption& resumption = {}, const RunOptions& options = {});

struct Extension {
  std::string data;               ///< As for data.path, from the working folder.
  std::optional<int64_t> rounds;  ///< By default, as many as each of the run's stages had.
  Names settings;
};

/// Takes a finished run on to new data, as a further stage in the new folder `out`.
RunResult extend(const fs::path& folder, const Extension& extension, const fs::path& out,
                 const RunOptions& options = {});

/// Where the time of a run went that had `profile` set, for a terminal.
std::string describe_profile(const fs::path& folder);

/// What the methods of a comparison are ranked by.
struct Ranking {
  std::string measure = "accuracy";  ///< One of measure_names().
  bool best_round = false;           ///< The round that validation data picks, instead of the last.
  std::string baseline = "local";    ///< The method that the paper's table tests the others against.
};

Names measure_names();

struct ComparisonDesign {
  Names methods;  ///< "local" is always added.
  int seeds = 1;  ///< They count from the config's.
  Names varied;   ///< Each is KEY=V1,V2.
  Ranking ranking;
  std::string shard;  ///< "I/N" does only that part of the runs.
  Names tuned;        ///< Each is KEY=V1,V2. Every method takes the values that are best on validation data.
};

/// One method under one value of each varied key.
struct ComparisonRow {
  std::string method;
  Named<std::string> varied;
  std::optional<Estimate> score;  ///< Over the seeds.
  std::optional<Estimate> gain;   ///< Its difference from training alone, paired by seed.
  bool tuned = false;             ///< Each seed has the method's setting that validation data chose.
};

struct ComparisonResult {
  std::vector<ComparisonRow> rows;
  Names caveats;              ///< What a reader must know before trusting the rows.
  Names failed;               ///< The folders of the runs that this call could not finish. The same call tries again.
  Named<std::string> tables;  ///< All of it as text, under each of table_formats().
};

Names table_formats();

/// Runs several methods on identical splits. Runs that `out` already holds are taken up or left as they are.
ComparisonResult compare(const Study& study, const ComparisonDesign& design, const fs::path& out,
                         const RunOptions& options = {});

/// Each writes report.html for a folder, even one whose runs are still going.
void report_run(const fs::path& folder);
ComparisonResult report_comparison(const fs::path& folder, const Ranking& ranking = {}, const RunOptions& options = {});

/// Removes what a finished run, or each of a comparison's, does not need to be resumed or exported, and with `all`
/// every checkpoint. Scores and reports stay. Returns the bytes that it freed.
int64_t clean(const fs::path& folder, bool all = false, const RunOptions& options = {});

struct ExportRequest {
  std::string client;        ///< Its name or its number. A real site's folder needs none.
  std::string predictor;     ///< By default the method's own.
  bool best = false;         ///< The round that was best on validation data, and not the last.
  Arrays arrays;             ///< Those of the Study, if it had any.
  bool common = false;       ///< The model that all clients share, in place of one client's.
  std::optional<int> round;  ///< That of one of the checkpoints that are kept.
};

/// What an exported model was taken from.
struct ModelOrigin {
  std::string client;  ///< Empty for the common model.
  int round = 0;
  std::string method;
  std::string model;
  std::string predictor;
  std::string privacy;  ///< Which guarantee covers it, in words. Empty if the run had no noise.
};

/// Writes a predictor from the folder of a run, a server or a site into the new folder `out`. docs/export.md describes
/// its files.
ModelOrigin export_model(const fs::path& folder, const ExportRequest& request, const fs::path& out,
                         const RunOptions& options = {});

/// An entry for each sample. A class is kNoClass where it is not known, and for another task there are none.
struct Predictions {
  Names classes;
  Names samples;          ///< Where each came from: "cat.png", "a.csv:12" or "a.npz[11]".
  std::string id_column;  ///< That of `data.id`, if the data has it.
  Names ids;
  std::vector<int64_t> predicted;
  std::vector<int64_t> labels;
  Names
      columns;  ///< Of `values`: "p(NAME)" for each class or label, "predicted", or "log_hazard" and "relative_hazard".
  Array values;  ///< float64 [samples, columns]

  std::string csv() const;
};

/// Applies an exported model to a file, a folder or arrays, with or without labels.
Predictions predict(const fs::path& model, const fs::path& data, const RunOptions& options = {});
Predictions predict(const fs::path& model, const Arrays& arrays, const RunOptions& options = {});
/// The same for tables whose names, codes or units a `mapping` turns into the model's. See docs/dictionary.md.
Predictions predict_mapped(const fs::path& model, const fs::path& data, const fs::path& mapping,
                           const RunOptions& options = {});

struct EvaluationRequest {
  fs::path data;
  Arrays arrays;               ///< In place of `data`.
  std::optional<Names> where;  ///< In place of the `data.where` that the model was trained under.
  fs::path out;                ///< A new folder for a report, with its figures and tables. It may be left empty.
  fs::path mapping;            ///< As for predict_mapped().
};

/// Scores an exported model on labelled data, such as that of another hospital.
ModelEvaluation evaluate(const fs::path& model, const EvaluationRequest& request, const RunOptions& options = {});

/// Leaves out each client in turn, and scores the others' model on all of its rows. The runs go under `out`, beside a
/// report, and those that are there already are taken up.
Performance validate(const Study& study, const fs::path& out, const RunOptions& options = {});

}  // namespace medley
