#include <cstdio>

#include "cli/commands.h"
#include "cli/terminal.h"

namespace medley::cli {
namespace {

void export_command(const Arguments& arguments, const RunOptions& options) {
  ExportRequest request{.client = arguments.text("--client"),
                        .predictor = arguments.text("--predictor"),
                        .best = arguments.has("--best"),
                        .common = arguments.has("--common")};
  if (const auto round = arguments.number("--round")) request.round = static_cast<int>(*round);
  const ModelOrigin origin = export_model(arguments.text("DIR"), request, arguments.text("--out"), options);
  fmt::print("{}\n", printable(fmt::format("{} after round {} of {}: {}, predicting by {}",
                                           request.common ? "The common model" : "Client " + origin.client,
                                           origin.round, origin.method, origin.model, origin.predictor)));
  if (!origin.privacy.empty()) fmt::print("{}\n", printable(origin.privacy));
  print_path("Model folder", arguments.text("--out"));
}

void tell_accuracy(const Predictions& predictions, Observer& observer) {
  const int64_t samples = std::ssize(predictions.samples);
  if (predictions.predicted.empty()) return;
  if (const int64_t unscored = std::ranges::count(predictions.predicted, kNoClass); unscored > 0)
    observer.warning(fmt::format("{} of the samples have no prediction, because their scores are not finite",
                                 with_commas(unscored)));
  const int64_t labelled = samples - std::ranges::count(predictions.labels, kNoClass);
  if (labelled == 0) return;
  if (labelled < samples) {
    observer.warning(
        fmt::format("the accuracy leaves out {} of the samples, whose label is missing or unknown to the model",
                    with_commas(samples - labelled)));
  }
  int64_t right = 0;
  for (int64_t row = 0; row < samples; ++row)
    right += predictions.labels[row] != kNoClass && predictions.labels[row] == predictions.predicted[row] ? 1 : 0;
  observer.note(fmt::format("accuracy {:.2f}%: {} of {} labelled samples",
                            100 * static_cast<double>(right) / static_cast<double>(labelled), with_commas(right),
                            with_commas(labelled)));
}

void predict_command(const Arguments& arguments, const RunOptions& options) {
  const Predictions predictions =
      predict_mapped(arguments.text("MODEL"), arguments.text("DATA"), arguments.text("--mapping"), options);
  fmt::print("{}", predictions.csv());
  std::fflush(stdout);  // Where both streams go to one file, what follows would else fall inside a row.
  tell_accuracy(predictions, *options.observer);
}

void evaluate_command(const Arguments& arguments, const RunOptions& options) {
  const EvaluationRequest request{
      .data = arguments.text("DATA"),
      .where = arguments.has("--where") ? std::optional(arguments.all("--where")) : std::nullopt,
      .out = arguments.text("--out"),
      .mapping = arguments.text("--mapping")};
  const ModelEvaluation found = evaluate(arguments.text("MODEL"), request, options);
  fmt::print("{}", found.json());
  std::fflush(stdout);
  if (found.performance && !request.out.empty())
    options.observer->note("Report: " + fs::absolute(request.out / kReportFile).string());
}

}  // namespace

Commands export_commands() {
  const Flag mapping{"--mapping", "Turns the data's own names, codes and units into the model's", "FILE"};
  return {{"export",
           "Write a client's predictor, or the common one, as safetensors with a graph, and as ONNX",
           {{.name = "DIR", .help = "The folder of a run, a server or a site", .required = true},
            {.name = "--client", .help = "The client's name or number", .value = "ID"},
            {"--common", "Take the model that all clients share"},
            {.name = "--out", .help = "A new folder for the model", .value = "DIR", .required = true},
            {"--predictor", "One of the method's ways to classify, such as own_head; by default its first", "NAME"},
            {"--best", "Take the round that was best on validation data, and not the last"},
            {.name = "--round",
             .help = "Take this round, if its checkpoint is kept",
             .value = "N",
             .range = {{0, 1'000'000'000}}}},
           export_command},
          {"predict",
           "Predict for new files with an exported model, and print CSV",
           {{.name = "MODEL", .help = "A folder that medley export wrote", .required = true},
            {.name = "DATA", .help = "A file or a folder, with or without labels", .required = true},
            mapping},
           predict_command},
          {"evaluate",
           "Score an exported model on labelled data, and print JSON",
           {{.name = "MODEL", .help = "A folder that medley export wrote", .required = true},
            {.name = "DATA", .help = "A file or a folder, with its labels or targets", .required = true},
            {.name = "--where",
             .help = "Use the rows that meet this, in place of the model's data.where",
             .value = "CONDITION",
             .repeated = true},
            mapping,
            {"--out", "A new folder for a report, with its figures and tables", "DIR"}},
           evaluate_command}};
}

}  // namespace medley::cli
