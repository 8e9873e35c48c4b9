#include <cstdio>

#include "cli/commands.h"
#include "cli/terminal.h"

namespace medley::cli {
namespace {

void export_command(const Arguments& arguments, const RunOptions& options) {
  const ExportRequest request{arguments.text("--client"), arguments.text("--predictor"), arguments.has("--best")};
  const ModelOrigin origin = export_model(arguments.text("DIR"), request, arguments.text("--out"), options);
  fmt::print("{}\n", printable(fmt::format("Client {} after round {} of {}: {}, predicting by {}", origin.client,
                                           origin.round, origin.method, origin.model, origin.predictor)));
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
  const Predictions predictions = predict(arguments.text("MODEL"), fs::path(arguments.text("DATA")), options);
  fmt::print("{}", predictions.csv());
  std::fflush(stdout);  // Where both streams go to one file, what follows would else fall inside a row.
  tell_accuracy(predictions, *options.observer);
}

void evaluate_command(const Arguments& arguments, const RunOptions& options) {
  const EvaluationRequest request{
      .data = arguments.text("DATA"),
      .where = arguments.has("--where") ? std::optional(arguments.all("--where")) : std::nullopt,
      .out = arguments.text("--out")};
  const ModelEvaluation found = evaluate(arguments.text("MODEL"), request, options);
  fmt::print("{}", found.json());
  std::fflush(stdout);
  if (found.performance && !request.out.empty())
    options.observer->note("Report: " + fs::absolute(request.out / kReportFile).string());
}

}  // namespace

Commands export_commands() {
  return {{"export",
           "Write one client's predictor as safetensors with a graph, and as ONNX",
           {{.name = "DIR", .help = "The run folder", .required = true},
            {.name = "--client", .help = "The client's name or number", .value = "ID", .required = true},
            {.name = "--out", .help = "A new folder for the model", .value = "DIR", .required = true},
            {"--predictor", "One of the method's ways to classify, such as own_head; by default its first", "NAME"},
            {"--best", "Take the round that was best on validation data, and not the last"}},
           export_command},
          {"predict",
           "Predict for new files with an exported model, and print CSV",
           {{.name = "MODEL", .help = "A folder that medley export wrote", .required = true},
            {.name = "DATA", .help = "A file or a folder, with or without labels", .required = true}},
           predict_command},
          {"evaluate",
           "Score an exported model on labelled data, and print JSON",
           {{.name = "MODEL", .help = "A folder that medley export wrote", .required = true},
            {.name = "DATA", .help = "A file or a folder, with its labels or targets", .required = true},
            {.name = "--where",
             .help = "Use the rows that meet this, in place of the model's data.where",
             .value = "CONDITION",
             .repeated = true},
            {"--out", "A new folder for a report, with its figures and tables", "DIR"}},
           evaluate_command}};
}

}  // namespace medley::cli
