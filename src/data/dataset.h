#pragma once

#include <bitset>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/limits.h"
#include "image/image.h"
#include "medley/array.h"
#include "medley/data.h"
#include "medley/errors.h"

namespace medley {

enum class Side : uint8_t { kTrain, kValidation, kTest };

/// How pixels become a network's inputs: (pixel / 255 − mean) / deviation. Each has one entry, or one for each channel.
struct Scaling {
  std::vector<double> mean{0.5};
  std::vector<double> deviation{0.5};

  /// Writes an image as a network should see it.
  void apply(const Image& image, float* out) const;
};

/// Which of `evaluate.subgroups` a row is in.
using Subgroups = std::bitset<kMaxSubgroups>;

/// A network learns (target − mean) / deviation. Only regression changes these.
struct TargetScale {
  double mean = 0;
  double deviation = 1;

  bool operator==(const TargetScale&) const = default;
};

/// Labelled samples in memory.
struct Dataset {
  /// [n, ...]. uint8 pixels are scaled when a batch is read; float32 values have been scaled already.
  Array samples;
  std::vector<int64_t> labels;      ///< All 0 unless the task is classification.
  int64_t classes = 0;              ///< Or for another task, the outputs that it needs.
  int64_t official_test = 0;        ///< How many of the last rows came from the publisher's test files.
  int64_t official_validation = 0;  ///< And how many just before those from validation files.
  Scaling scaling;
  Modality modality = Modality::kImage;
  TaskKind task = TaskKind::kClassification;
  int64_t vocabulary = 0;
  std::vector<std::string> class_names;  ///< One for each class, or none.
  bool on_disk = false;  ///< The samples are a read-only map of a file, and take no memory of their own.
  /// Of a table: for each categorical column, the input that stands for its reference level.
  std::vector<int64_t> reference_columns;
  std::vector<Interaction> interactions;
  Array targets;  ///< As View::targets() has them, but in their own unit. NaN where new data has none.
  TargetScale target_scale;
  std::vector<int64_t> groups;       ///< For each row, the group from 0 that must stay together with it. Or empty.
  std::vector<Subgroups> subgroups;  ///< For each row, or empty.

  int64_t size() const { return std::ssize(labels); }
  Shape sample_shape() const { return {samples.shape().begin() + 1, samples.shape().end()}; }
  SampleType type() const { return {modality, sample_shape(), vocabulary}; }
  /// The side on which the files put a row.
  Side official_side(int64_t row) const;

  /// Why the samples cannot be taken for grey or colour images, or nothing if they can.
  std::optional<std::string> why_not_images() const;
  /// A sample as an image with whole values.
  Image image(int64_t row) const;
  /// Replaces a sample by such an image.
  void store(int64_t row, const Image& image);
};

/// The rows of a data set that one client holds.
struct Share {
  Rows train;
  Rows validation;
  Rows test;

  Rows& on(Side side);
  bool operator==(const Share&) const = default;
};

/// Who holds which rows. A client's test rows may be in the common test set too; no other row is in two places.
struct Split {
  std::vector<Share> shares;
  Rows common_test;        ///< Every client is scored on these.
  Rows common_validation;  ///< Every client may rank itself and choose settings on these.
  /// For each row of the data set, the stage of its holder that it belongs to, from 0. Empty if there are no stages.
  std::vector<int64_t> stages;

  /// What a client is scored on: its own rows or, where no client has any, the common ones.
  const Rows& test_of(int client) const;
  const Rows& validation_of(int client) const;

  int64_t stage_of(int64_t row) const { return stages.empty() ? 0 : stages[row]; }
  /// Those of `rows` that belong to the stages first … last.
  Rows in_stages(Rows rows, int64_t first, int64_t last) const;

  bool operator==(const Split&) const = default;
};

struct Preparation;

/// What a reader found.
struct Corpus {
  std::shared_ptr<const Dataset> data;
  std::shared_ptr<const Dataset> public_data;  ///< Null unless the config names some.
  std::vector<Share> shares;                   ///< One for each client, if the files are already split by client.
  std::vector<std::string> files;              ///< Every file that was read.
  std::vector<std::string> warnings;
  std::vector<std::string> client_names;  ///< One for each of the shares, or none.
  bool uncut = false;  ///< The files do not say which rows are for testing, so the shares hold them all for training.
  std::vector<int64_t>
      overlaps;  ///< For each window, how many of those just before it share readings with it. Or empty.
  std::shared_ptr<const Preparation> preparation;  ///< How the files were read, and what has been fitted to them.
};

/// What a View is made of. tools/check-layers keeps methods from it, since a data set has every client's test rows.
struct ViewParts {
  static const std::shared_ptr<const Dataset>& dataset(const View& view) { return view.data_; }
  static const Rows& rows(const View& view) { return view.rows_; }
};

/// ⌊fraction·count⌋, where 0.29 × 100 counts as 29 although its double is a little less.
int64_t part_of(int64_t count, double fraction);

/// Joins parts that agree in type and sample shape. Each part's memory is released as soon as it is copied.
Dataset concatenate(std::vector<Dataset> parts, int64_t classes);

}  // namespace medley
