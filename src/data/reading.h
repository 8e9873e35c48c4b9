#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/images/decode.h"
#include "medley/config.h"
#include "medley/data.h"

namespace medley {

class Config;
struct Dictionary;
struct ColumnMapping;

enum class Purpose : uint8_t {
  kTraining,
  kFirstLook,   ///< The same, but what would need a decision of the user's is guessed, and the guess is noted.
  kUnlabelled,  ///< Public data, or data to predict on. Labels may be absent, and clients are not told apart.
};

enum class Caching : uint8_t { kAuto, kAlways, kNever };

/// What `data.path` and errors call the arrays that a program hands over.
inline constexpr const char* kInMemory = "(arrays in memory)";

/// The newest version of the rules by which files are read and fitted. See `data.rules`.
inline constexpr int64_t kNewestRules = 2;

/// How files become samples. The members are the keys of [data]. A reader works out those that are empty.
struct Reading {
  Purpose purpose = Purpose::kTraining;
  int64_t rules = kNewestRules;
  Names files;
  Names exclude;
  std::optional<bool> sides_in_names;
  Names folders;
  std::optional<Modality> kind;
  std::string samples;
  std::string label;
  TaskKind task = TaskKind::kClassification;
  bool task_is_open = false;  ///< On a first look: nothing has named the task.
  Names labels;
  std::string time;
  std::string event;
  std::string images;
  std::string client;
  std::string group;
  std::string side;
  std::string id;
  std::optional<bool> verbatim;
  Names classes;
  Names merge;
  int64_t most_classes = 0;

  std::optional<bool> header;
  Names columns;
  std::optional<Numbers> skip_lines;
  std::string decimal;
  Names missing;
  std::optional<Names> numeric;
  std::optional<Names> categorical;
  std::optional<Names> text;
  Names ignore;
  std::string sheet;
  Names optional;
  Names dates;
  std::string date_format;
  Names where;
  bool where_is_binding = false;  ///< New data must have its columns.
  std::shared_ptr<const Dictionary> dictionary;
  std::shared_ptr<const ColumnMapping> mapping;
  bool at_site = false;            ///< The data is a real site's own, so the dictionary binds.
  bool drafts_dictionary = false;  ///< For Preparation::drafted.
  Names subgroups;
  Names reference;
  Names interactions;
  int64_t length = 200;
  int64_t vocabulary = 32'000;
  int64_t window = 0;
  int64_t step = 0;

  Shape image_size;
  int64_t channels = 0;
  std::optional<PixelRange> pixel_range;
  Caching cache = Caching::kAuto;

  bool needs_labels() const { return purpose != Purpose::kUnlabelled; }
  bool guesses() const { return purpose == Purpose::kFirstLook; }
  bool classifies() const { return task == TaskKind::kClassification; }
  /// The columns of what is to be predicted, each with the key that names it.
  std::vector<std::pair<std::string, const char*>> target_columns() const;
  /// Those that its keys name, but for the client's and the id's.
  Names used_columns() const;
  /// Of a task other than classification: what each output of a network is about.
  Names output_names() const;

  static Reading from(const Config& config);
  /// Records in a config what a reader worked out, so that other files are read alike under it.
  void pin(Config& config) const;
};

/// The config's task, which without `data.task` follows from the keys that name its targets.
TaskKind task_in(const Config& config);

/// Runs and kits under the first rules send what they always did: no sums for curves, robust errors or masked scores.
bool has_second_rules(const Config& config);
/// Whether each client standardises by its own rows, as it does without a survey unless it is told not to scale.
bool scales_at_each_client(const Config& config);
/// Whether standard errors allow for the clusters of `split.group`.
bool has_robust_errors(const Config& config);

/// For the config of a run or a kit, which keeps the rules that it was made under. The first recorded none.
void keep_stored_rules(Config& config);

/// What has been learnt from training rows. Raw samples become a network's inputs under it.
struct InputFit {
  /// The values of a categorical column that have an input each, by their buckets under one of the hashes.
  struct Categories {
    /// As `hash`: each value is a bucket by itself, so no two are confused.
    static constexpr int64_t kWholeValue = -1;

    int64_t hash = 0;
    std::vector<int64_t> buckets;
  };

  Numbers mean;  ///< For each numeric column, or each channel of a window.
  Numbers deviation;
  std::vector<int64_t> gaps;  ///< The numeric columns that have a second input, which is 1 where they are missing.
  std::vector<Categories> categories;
  std::vector<int64_t> words;  ///< The bucket of each word that has a token id, commonest first.
  std::vector<std::pair<int64_t, int64_t>>
      products;  ///< Of a table: the last inputs, each the product of two earlier ones.

  /// The number of a table's inputs before those.
  int64_t plain_inputs() const;
};

/// Where a sample came from.
struct Place {
  enum class Style : uint8_t { kFile, kLine, kIndex };

  std::shared_ptr<const std::string> file;
  int64_t number = 0;
  Style style = Style::kFile;

  /// "cat.png", "a.csv:12" or "a.npz[11]".
  std::string name() const;
};

/// The rows that one filter left out.
struct Removal {
  std::string filter;
  std::map<std::string, int64_t> by_client;  ///< Under the key of the client's name, which is empty if rows have none.
};

/// What a corpus knows of its way from the files to the networks.
struct Preparation {
  Reading reading;
  /// The reader's samples need an InputFit. A raw table is float64 [numbers, then hashes of categories], raw windows
  /// are float32 unless they need float64, both with NaN where a value is missing, and raw text is float32 [each word's
  /// bucket + 1, then zeros].
  bool raw = false;
  std::vector<InputFit> fits;  ///< Once fitted: one for all, or one for each client.
  /// For each categorical column of a table, the name of each of its hashes. No other party is told them.
  std::vector<std::map<double, std::string>> levels;
  std::shared_ptr<const Dictionary> drafted;  ///< Of a table, if asked for: the reading's own, completed from the data.
  std::vector<Removal>
      removals;  ///< One for each of `data.where`, and then perhaps one with no filter, for rows without a target.
  Names notes;   ///< How the files were taken where that needs no warning. `init` and `check` show them.
  std::shared_ptr<const std::vector<Place>> places;  ///< Of each row. Null for the formats of benchmarks.
  Names ids;  ///< Of unlabelled data: each row's value in the column of `data.id`, if it has that column.
  /// Of unlabelled data: each row's class, or −1. Empty if the data set's own labels are the classes.
  std::vector<int64_t> truth;
  std::vector<bool> eligible;  ///< Of unlabelled data: whether each row is within `data.where`. Empty if all are.
  Names unapplied;             ///< Of unlabelled data: says which conditions and subgroups it has no columns for.

  /// Where a row came from.
  std::string place_of(int64_t row) const;
};

}  // namespace medley
