#include <cstdio>
#include <numeric>

#include "cli/commands.h"
#include "core/text.h"
#include "data/preprocessing.h"
#include "export/take.h"
#include "report/table_formats.h"
#include "train/batches.h"

namespace medley::cli {
namespace {

void print_warning(const std::string& text) { fmt::print(stderr, "warning: {}\n", printable(abridged(text))); }

void export_command(const Arguments& arguments, const Methods& methods) {
  const fs::path out = arguments.text("--out");
  require_free_for_export(out);  // before the data, which may take long
  const RunFolder folder = RunFolder::open(arguments.text("DIR"));
  const Experiment experiment = folder.load_experiment(methods, std::nullopt);
  const int client = find_client(experiment.census, arguments.text("--client"));
  const Exported exported = take_predictor(experiment, folder, client, arguments.text("--predictor"),
                                           arguments.has("--best") ? Moment::kBest : Moment::kLast, print_warning);
  write_export(exported, out);
  const auto said = [&](const char* key) { return exported.origin.at(key).get<std::string>(); };
  fmt::print("{}", printable(fmt::format("Client {} after round {} of {}: {}, predicting by {}\nModel folder: {}\n",
                                         said("client_name"), exported.origin.at("round").get<int>(), said("method"),
                                         said("model"), said("predictor"), fs::absolute(out).string())));
}

// A category that training never saw leaves all of its column's inputs at 0. A misspelt one would pass unnoticed.
void warn_of_new_categories(const Json& preprocessing, const NewData& data) {
  if (preprocessing.at("kind") != "table" || !preprocessing.contains("fit")) return;
  const Json& fit = preprocessing.at("fit");
  const Tensor inputs = to_host_tensor(data.data->samples);
  int64_t first = std::ssize(fit.at("mean")) + std::ssize(fit.at("gaps"));
  for (size_t column = 0; column < fit.at("categories").size(); ++column) {
    const int64_t known = std::ssize(fit.at("categories").at(column).at("buckets"));
    const Tensor rows = inputs.narrow(1, first, known).sum(1).eq(0).nonzero();
    first += known;
    if (known == 0 || rows.size(0) == 0) continue;
    const auto name = preprocessing.at("reading").at("table").at("categorical").at(column).get<std::string>();
    fmt::print(stderr,
               "warning: in {} of the rows, first at {}, the column \"{}\" has a value that the model does not know\n",
               with_commas(rows.size(0)), printable(data.rows[rows[0].item<int64_t>()]), printable(name));
  }
}

// A row for each sample, and how many are right.
class Predictions {
 public:
  Predictions(const Names& classes, const NewData& data, std::string id)
      : classes_(classes),
        id_(std::move(id)),
        data_(data),
        labelled_(std::ranges::count_if(data.truth, [](int64_t label) { return label != kNoClass; })),
        table_(headings()) {}

  void add(const Tensor& scores) {
    const Array chosen = to_array(best_class(scores));
    const Array probabilities = to_array(scores.to(at::kDouble).softmax(1));
    auto probability = probabilities.values<double>().begin();
    for (const int64_t label : chosen.values<int64_t>()) {
      Names cells{data_.rows[done_], name_of(label)};
      if (!data_.ids.empty()) cells.insert(cells.begin() + 1, data_.ids[done_]);
      if (labelled_ > 0) cells.push_back(name_of(data_.truth[done_]));
      for (size_t i = 0; i < classes_.size(); ++i, ++probability) {
        cells.push_back(label == kNoClass ? "" : fmt::format("{:.6f}", *probability));
      }
      table_.add(std::move(cells));
      unscored_ += label == kNoClass ? 1 : 0;
      right_ += label != kNoClass && label == data_.truth[done_] ? 1 : 0;
      ++done_;
    }
  }

  void print() const {
    fmt::print("{}", report::as_csv(table_));
    std::fflush(stdout);  // Where both streams go to one file, what follows would else fall inside a row.
    if (unscored_ > 0) {
      fmt::print(stderr, "warning: {} of the samples have no prediction, because their scores are not finite\n",
                 with_commas(unscored_));
    }
    if (labelled_ == 0) return;
    if (labelled_ < done_) {
      fmt::print(stderr,
                 "warning: the accuracy leaves out {} of the samples, whose label is missing or unknown to the model\n",
                 with_commas(done_ - labelled_));
    }
    fmt::print(stderr, "accuracy {:.2f}%: {} of {} labelled samples\n",
               100 * static_cast<double>(right_) / static_cast<double>(labelled_), with_commas(right_),
               with_commas(labelled_));
  }

 private:
  Names headings() const {
    Names all{"sample", "predicted"};
    if (!data_.ids.empty()) all.insert(all.begin() + 1, id_);
    if (labelled_ > 0) all.emplace_back("label");
    for (const std::string& name : classes_) all.push_back(fmt::format(">p({})", name));
    return all;
  }

  std::string name_of(int64_t label) const { return label >= 0 && label < std::ssize(classes_) ? classes_[label] : ""; }

  const Names& classes_;
  std::string id_;
  const NewData& data_;
  int64_t labelled_;
  Table table_;
  int64_t done_ = 0;
  int64_t right_ = 0;
  int64_t unscored_ = 0;
};

void predict_command(const Arguments& arguments, const Methods& /*methods*/) {
  set_operator_threads(1);  // so that the figures do not depend on the number of cores
  const Exported exported = read_export(arguments.text("MODEL"));
  const NewData data = read_new_data(exported.preprocessing, arguments.text("DATA"));
  if (data.data->sample_shape() != exported.model.graph().nodes().front().shape) {
    throw InputError("{} is damaged: its preprocessing does not make the samples that its network takes",
                     arguments.text("MODEL"));
  }
  std::ranges::for_each(data.warnings, print_warning);
  warn_of_new_categories(exported.preprocessing, data);

  Rows all(data.data->size());
  std::iota(all.begin(), all.end(), 0);
  Predictions predictions(exported.classes, data, exported.preprocessing.value("/reading/table/id"_json_pointer, ""));
  for_each_output(exported.model, View(data.data, std::move(all)), [&](const Output& output, const Tensor& /*labels*/) {
    predictions.add(exported.rule.scores(output));
  });
  predictions.print();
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
           "Classify new files with an exported model, and print CSV",
           {{.name = "MODEL", .help = "A folder that medley export wrote", .required = true},
            {.name = "DATA", .help = "A file or a folder, with or without labels", .required = true}},
           predict_command}};
}

}  // namespace medley::cli
