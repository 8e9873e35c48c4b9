#pragma once

#include <filesystem>

#include "federation/plan/presets.h"
#include "medley/config.h"
#include "methods/table.h"
#include "model/device.h"

namespace medley {

enum class Evaluated : uint8_t { kAll, kParticipants };

namespace options {

inline const Option<std::string> kPreset{
    "preset", std::nullopt, "Named settings to use for the keys that are left out. `medley list presets` shows them.",
    one_of(names_in(presets()))};
inline const Option<int64_t> kSeed{"seed", 1, "Every random draw follows from this.", between(0, 1e15)};
inline const Option<int64_t> kRounds{"rounds", 20, "Rounds of training.", between(1, 1e6)};
inline const Option<int64_t> kEvaluateEvery{"evaluate.every", 1,
                                            "Evaluate after every this many rounds, and after the last.", at_least(1)};
inline const Choice<Evaluated> kEvaluateClients{
    "evaluate.clients",
    {{"all", Evaluated::kAll}, {"participants", Evaluated::kParticipants}},
    "Who is evaluated after a round. After the last round it is always all."};
inline const Option<bool> kMeasures{"evaluate.measures", true,
                                    "Beside accuracy, have clients report what the confusion matrix, F1, AUC and "
                                    "calibration need. That tells the server "
                                    "which classes they are scored on."};
inline const Option<bool> kCurves{"evaluate.curves", std::nullopt,
                                  "Whether a run ends with the sums for [curves and "
                                  "intervals](clinical.md#what-the-report-shows). By default it does, "
                                  "unless there is noise, or there are several classes and no `data.positive`."};
inline const Option<std::string> kBestBy{"evaluate.best_by", "accuracy",
                                         "The figure on validation data by which the best round is chosen. For a task "
                                         "that has no accuracy, that stands for R², micro F1 or the C-index.",
                                         one_of({"accuracy", "balanced_accuracy", "macro_f1", "auc"})};
inline const Option<int64_t> kPatience{
    "evaluate.patience", 0,
    "Stop at the first evaluation that is this many rounds after the best one. 0 never stops early.", between(0, 1e6)};
inline const Option<bool> kKeepBest{
    "evaluate.keep_best", std::nullopt,
    "Keep the best round's checkpoint too, for `medley export --best`. By default it is kept if there is a patience."};
/// Its choices are the methods of the program, so all_options() declares a copy with them filled in.
inline const Option<std::string> kMethod{
    "method.name", "quilt",
    "The method. Each has a table of its own options. The default has the best record against training alone. It sends "
    "class means, and the weights of clients that share an architecture."};
inline const Choice<Executor> kExecutor{
    "runtime.executor",
    {{"auto", Executor::kCpu}, {"cpu", Executor::kCpu}, {"torch", Executor::kTorch}},
    "What runs the networks: medley's tuned CPU kernels, or libtorch's operators. auto takes cpu for each "
    "network that it covers. A GPU always uses torch."};
inline const Choice<Precision> kPrecision{
    "runtime.precision",
    {{"fp32", Precision::kFloat32}, {"bf16", Precision::kBfloat16}},
    "The type that convolutions and matrix products compute in. Weights stay float32."};
inline const Option<int64_t> kThreads{
    "runtime.threads", 1,
    "Threads within one client for libtorch's operators, whose bits it changes. The cpu "
    "executor needs none: it takes the cores that are idle, with the same bits.",
    between(1, 1024)};
inline const Option<std::string> kMemory{"runtime.memory", std::nullopt,
                                         "The memory that a process may take, such as \"2GiB\". Clients that do not "
                                         "fit wait on disk. By default, four fifths "
                                         "of what the machine or the job allows. It does not change the result."};
inline const Option<double> kCheckpointSeconds{
    "runtime.checkpoint_seconds", 5.0,
    "A round ends with a checkpoint if the last one is this old. 0 saves every round. The last round is always saved.",
    at_least(0)};

}  // namespace options

/// Every option of a program that has these methods, in the order of the reference page.
std::vector<Declaration> all_options(const Methods& methods);

/// Reads a config file if one is named, applies `--set` assignments, and fills in the preset's and the method's
/// defaults.
Config load_config(const std::filesystem::path& file, const Names& assignments, const Methods& methods);

/// What to pass to load_config() to choose a method, by its name or an alias. Throws InputError if there is none.
Names assignments_for_method(const std::string& word, const Methods& methods);

const Method& method_of(const Config& config, const Methods& methods);

/// A config as a run folder keeps it: every key that bears on the run, with its value.
std::string resolved_toml(const Config& config);

}  // namespace medley
