#include "data/first_config.h"

#include <array>
#include <cmath>
#include <ranges>

#include "core/files.h"
#include "core/text.h"
#include "data/benchmarks/benchmarks.h"
#include "data/reading.h"
#include "data/reading_options.h"
#include "formats/tables/cells.h"
#include "medley/errors.h"

namespace medley {
namespace {

// A config as it is written, a line at a time.
class Page {
 public:
  void table(const std::string& name) {
    current_ = std::ranges::find(tables_, name, &Table::name) - tables_.begin();
    if (current_ == tables_.size()) tables_.push_back({name});
  }
  void set(const std::string& key, const Value& value, const std::string& why = "") { put({key, to_toml(value), why}); }
  void offer(const std::string& key, const Value& value, const std::string& why) {
    put({key, to_toml(value), why, true});
  }
  void set_if_any(const std::string& key, const Names& names, const std::string& why) {
    if (!names.empty()) set(key, names, why);
  }

  /// Adds the keys that a config has been given, in place of any that are here but the lists that a look has added to.
  void take(const Config& given) {
    const std::string toml = given.to_toml([&](const Declaration& option) { return given.given(option); });
    table("");
    for (const auto part : std::views::split(toml, '\n')) {
      const std::string line(part.begin(), part.end());
      if (line.starts_with('[')) table(line.substr(1, line.size() - 2));
      const size_t equals = line.find(" = ");
      if (equals == std::string::npos || line.starts_with("ignore =") || line.starts_with("categorical =")) continue;
      put({line.substr(0, equals), line.substr(equals + 3)});
    }
  }

  std::string text() const {
    std::string text = "# `medley check` shows what this file means, and `medley list options` gives every key.\n";
    for (const Table& each : tables_) {
      if (!each.name.empty()) text += fmt::format("\n[{}]\n", each.name);
      for (const Line& line : each.lines) {
        const std::string setting = fmt::format("{}{} = {}", line.offered ? "# " : "", line.key, line.value);
        text += line.why.empty() ? setting + '\n' : fmt::format("{:<30}  # {}\n", setting, line.why);
      }
    }
    return text;
  }

 private:
  struct Line {
    std::string key;
    std::string value;
    std::string why;
    bool offered = false;
  };
  struct Table {
    std::string name;
    std::vector<Line> lines;
  };

  void put(Line line) {
    std::vector<Line>& lines = tables_[current_].lines;
    const auto found = std::ranges::find(lines, line.key, &Line::key);
    if (found == lines.end()) return lines.push_back(std::move(line));
    line.why = found->why;
    *found = std::move(line);
  }

  std::vector<Table> tables_{{}};
  size_t current_ = 0;
};

std::string some_of(const Names& names) {
  constexpr size_t kMostShown = 15;
  return first_few(names, kMostShown);
}

// Of two classes, the one that sensitivity is most likely meant for: not "healthy" or "no", and else the rarer.
std::string likely_positive(const Dataset& data) {
  const auto is_negative = [](const std::string& name) {
    const std::vector<std::string> words = words_of_name(name);
    return !words.empty() && is_listed(words.front(),
                                       " 0 no non not n false neg negative healthy normal benign b control independent "
                                       "controls absent absence none ok good pass alive survived ham ");
  };
  const Names& names = data.class_names;
  if (is_negative(names[0]) != is_negative(names[1])) return names[is_negative(names[0]) ? 1 : 0];
  if (is_number(names[0]) && is_number(names[1])) return names[1];
  return names[2 * std::ranges::count(data.labels, 0) < data.size() ? 0 : 1];
}

// Labels that are numbered from 0 or 1 take the names in a classes.txt beside the data, as AG News has one.
Names listed_classes(const Corpus& corpus) {
  const Names& labels = corpus.preparation->reading.classes;
  if (corpus.files.empty() || labels.empty()) return {};
  const fs::path list = fs::path(corpus.files.front()).parent_path() / "classes.txt";
  Names rules = fs::is_regular_file(list) ? listed_names(read_file(list, kMaxListBytes)) : Names();
  if (rules.size() != labels.size()) return {};
  const size_t first = labels.front() == "1" ? 1 : 0;
  for (size_t i = 0; i < rules.size(); ++i) {
    if (labels[i] != std::to_string(first + i) || rules[i].find('=') != std::string::npos) return {};
    rules[i] += " = " + labels[i];
  }
  return rules;
}

// Room for the start token and for the words of all but the longest twentieth of the texts.
int64_t enough_tokens(const Dataset& raw) {
  const int64_t room = raw.sample_shape()[0];
  std::vector<int64_t> lengths(raw.size());
  for (int64_t row = 0; row < raw.size(); ++row)
    lengths[row] = room - std::ranges::count(raw.samples.values<float>().subspan(row * room, room), 0.0F);
  std::ranges::sort(lengths);
  return std::min(room + 1, (lengths[lengths.size() * 19 / 20] + 8) / 8 * 8);
}

std::string samples_in_words(const Corpus& corpus) {
  const Dataset& data = *corpus.data;
  const Shape shape = data.sample_shape();
  switch (data.modality) {
    case Modality::kTable:
      return fmt::format("rows of {} values", shape[0]);
    case Modality::kSensor:
      return fmt::format("windows of {} channels × {} readings", shape[0], shape.back());
    case Modality::kText:
      return "texts";
    default:
      return fmt::format("images, read as {}", fmt::join(shape, "×"));
  }
}

std::string targets_in_words(const Dataset& data, const Reading& reading) {
  const std::span<const double> values = data.targets.values<double>();
  const auto sum_of = [&](int64_t column) {
    double sum = 0;
    for (size_t at = column; at < values.size(); at += data.targets.shape()[1]) sum += values[at];
    return with_commas(std::llround(sum));
  };
  const auto [least, greatest] = std::ranges::minmax(values);
  if (data.task == TaskKind::kRegression)
    return fmt::format("Target in \"{}\": from {:.6g} to {:.6g}", reading.label, least, greatest);
  if (data.task == TaskKind::kSurvival)
    return fmt::format(R"(Survival: {} events in "{}", with times up to {:.6g} in "{}")", sum_of(1), reading.event,
                       greatest, reading.time);
  Names labels;
  for (const std::string& name : data.class_names)
    labels.push_back(fmt::format("{} ({})", name, sum_of(std::ssize(labels))));
  return "Labels: " + some_of(labels);
}

std::string classes_in_words(const Dataset& data, const Reading& reading) {
  std::vector<int64_t> counts(data.classes);
  for (const int64_t label : data.labels) ++counts[label];
  Names classes;
  for (size_t i = 0; i < counts.size(); ++i)
    classes.push_back(fmt::format("{} ({})", data.class_names.empty() ? std::to_string(i) : data.class_names[i],
                                  with_commas(counts[i])));
  return fmt::format("Classes{}: {}", reading.label.empty() ? "" : " in \"" + reading.label + '"', some_of(classes));
}

Names findings_in(const Corpus& corpus) {
  const Dataset& data = *corpus.data;
  const Reading& reading = corpus.preparation->reading;
  Names found{fmt::format("Samples: {} {}", with_commas(data.size()), samples_in_words(corpus))};
  if (data.official_test > 0) found.back() += fmt::format(", {} of them for testing", with_commas(data.official_test));
  found.push_back(reading.classifies() ? classes_in_words(data, reading) : targets_in_words(data, reading));
  Names clients;
  for (size_t i = 0; i < corpus.shares.size(); ++i) {
    const Share& share = corpus.shares[i];
    clients.push_back(
        fmt::format("{} ({})", corpus.client_names.empty() ? std::to_string(i) : corpus.client_names[i],
                    with_commas(std::ssize(share.train) + std::ssize(share.validation) + std::ssize(share.test))));
  }
  found.push_back(fmt::format("Clients{}: {}", reading.client.empty() ? "" : " in \"" + reading.client + '"',
                              clients.empty() ? "none named, so the samples are dealt out" : some_of(clients)));
  for (const auto& [title, names] :
       {std::pair("Numbers", reading.numeric), {"Categories", reading.categorical}, {"Text", reading.text}}) {
    if (names && !names->empty()) found.push_back(fmt::format("{} in columns: {}", title, some_of(*names)));
  }
  if (data.samples.dtype() == DType::kFloat64) {
    const int64_t gaps =
        std::ranges::count_if(data.samples.values<double>(), [](double value) { return std::isnan(value); });
    if (gaps > 0) found.push_back(fmt::format("Missing numbers: {}", with_commas(gaps)));
  }
  if (!corpus.overlaps.empty()) found.emplace_back("The windows overlap, so none near a test window is trained on.");
  for (const std::string& note : corpus.preparation->notes) found.push_back("Note: " + note);
  return found;
}

void write_columns(const Corpus& corpus, Page& page) {
  const Reading& reading = corpus.preparation->reading;
  if (reading.header == false) page.offer("columns", reading.columns, "the files have no header; give your own names");
  page.set_if_any("text", reading.text.value_or(Names()), "the columns to learn from");
  page.set_if_any("categorical", reading.categorical.value_or(Names()), "add columns whose numbers are codes");
  page.set_if_any("ignore", reading.ignore, "columns that are not used");
  page.set_if_any("optional", reading.optional, "columns that some files lack");
  if (corpus.data->modality != Modality::kTable) return;
  if (reading.categorical == Names()) page.offer("categorical", Names(), "columns whose numbers are codes");
  page.offer("missing", Names{"-9"}, "beside an empty cell, ?, NA, NaN and NULL");
}

void write_data(const Corpus& corpus, const std::string& path, Page& page) {
  const Reading& reading = corpus.preparation->reading;
  const Modality modality = corpus.data->modality;
  page.table("data");
  page.set("path", path);
  if (!reading.samples.empty()) page.set("samples", reading.samples, "the array of samples");
  if (!reading.classifies()) page.set("task", options::kTaskNames[static_cast<size_t>(reading.task)]);
  if (!reading.label.empty()) page.set("label", reading.label, "what to predict");
  page.set_if_any("labels", reading.labels, "what to predict, each 0 or 1");
  if (!reading.time.empty()) page.set("time", reading.time, "to the event, or to the end of follow-up");
  if (!reading.event.empty()) page.set("event", reading.event, "1 for an event, 0 for censoring");
  if (!reading.images.empty()) page.set("images", reading.images, "names each row's image");
  if (!reading.images.empty()) page.set_if_any("ignore", reading.ignore, "columns that are not used");
  if (!reading.client.empty()) page.set("client", reading.client, "who holds each sample");
  if (!reading.side.empty()) page.set("side", reading.side, "which rows are for training and testing");
  if (!reading.id.empty()) page.set("id", reading.id, "names each row; never an input");
  page.set_if_any("folders", reading.folders, "what the folders stand for; a group stays on one side");
  const Names rules = reading.merge.empty() ? listed_classes(corpus) : Names();
  if (reading.classifies() && rules.empty() && corpus.data->class_names.size() == 2)
    page.set("positive", likely_positive(*corpus.data), "the class that sensitivity is about");
  if (!rules.empty()) {
    page.set("merge", rules, "from classes.txt");
  } else if (reading.classes.size() > 2) {
    page.offer("merge", Names{fmt::format("either = {}, {}", reading.classes[1], reading.classes[2])}, "joins classes");
  }
  if (reading.numeric) write_columns(corpus, page);
  if (!reading.image_size.empty()) {
    page.set("image_size", Numbers(reading.image_size.begin(), reading.image_size.end()), "height and width");
    page.set("channels", reading.channels, "1 for grey, 3 for colour");
  }
  if (const std::optional<PixelRange> range = reading.pixel_range) {
    page.set("pixel_range", Numbers{static_cast<double>(range->low), static_cast<double>(range->high)},
             "black and white");
  }
  if (!corpus.preparation->raw) return;
  if (modality == Modality::kText)
    return page.set("length", enough_tokens(*corpus.data), "tokens; longer texts are cut");
  page.set("scaling", "shared", "by all clients' summed statistics; or client, none");
}

void write_dealing(int64_t clients, Page& page) {
  page.set("scheme", "dirichlet", "or iid, pathological");
  page.set("clients", clients);
  page.set("alpha", 0.5, "lower gives each client fewer classes");
}

void write_split(const Corpus& corpus, Page& page) {
  const Reading& reading = corpus.preparation->reading;
  page.table("split");
  const int64_t units = corpus.data->groups.empty() ? corpus.data->size() : std::ranges::max(corpus.data->groups) + 1;
  const int64_t clients = std::clamp<int64_t>(units / 100, 2, 10);
  if (corpus.shares.empty() && reading.classifies()) {
    write_dealing(clients, page);
  } else if (corpus.shares.empty()) {
    page.set("scheme", "iid", "rows are dealt at random");
    page.set("clients", clients);
  } else {
    page.set("scheme", "natural", "the clients that the data names");
  }
  if (corpus.preparation->places && !corpus.uncut) {
    page.set("keep_sides", true, "the data says which samples are for testing");
  } else if (corpus.shares.empty() || corpus.uncut) {
    page.set("test_fraction", 0.25, "of each client's samples");
  }
  if (!reading.group.empty()) page.set("group", reading.group, "rows that agree in it stay on one side");
  if (reading.group.empty() && !corpus.overlaps.empty()) page.set("holdout", "time", "the last windows of each class");
}

void write_training(Modality modality, Page& page) {
  page.table("model");
  constexpr std::array kGroups{"htcnn8", "mlp4", "htfe-sen-8", "htfe-txt-2"};
  page.offer("group", kGroups[static_cast<size_t>(modality)],
             "by default one that suits the data: `medley list models`");
  page.table("train");
  page.set("batch", int64_t{10});
  if (modality == Modality::kText) page.set("optimizer", "adam", "word embeddings learn slowly under SGD");
  page.set("rate", modality == Modality::kText ? 0.001 : 0.01);
  page.table("method");
  page.set("name", "commons", "the pooled model from sums; `medley check` says what it sends");
}

bool names_weights(const Config& config) {
  const auto is_given = [&](const Declaration& option) {
    return option.key == "model.weights" && config.given(option);
  };
  return config.to_toml(is_given).find("weights") != std::string::npos;
}

Page first_lines() {
  Page page;
  page.set("seed", int64_t{1});
  page.set("rounds", int64_t{20});
  return page;
}

}  // namespace

FirstConfig first_config_for(const Corpus& corpus, const std::string& path, const std::string& dictionary,
                             const Config& given) {
  Page page = first_lines();
  write_data(corpus, path, page);
  if (!dictionary.empty()) page.set("dictionary", dictionary, "what each column must hold");
  write_split(corpus, page);
  write_training(corpus.data->modality, page);
  if (corpus.data->modality == Modality::kImage && names_weights(given)) {
    page.table("model");
    page.set("pretrained_inputs", true, "resize and normalise the images as the weights expect");
  }
  page.take(given);
  return {.findings = findings_in(corpus), .config = page.text()};
}

std::string blank_config() {
  Page page = first_lines();
  page.table("data");
  page.set("path", "fashion-mnist", "a known name, or your own file or folder");
  page.offer("label", "diagnosis", "a table's column of labels");
  page.offer("client", "hospital", "the column that names each row's client");
  page.table("split");
  write_dealing(10, page);
  write_training(Modality::kImage, page);
  return page.text();
}

}  // namespace medley
