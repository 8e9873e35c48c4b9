// Sums that one faulty client cannot carry away. A method divides a total by the weights or by the number of holders,
// so each rule here gives its estimate of the mean, times that divisor.
#pragma once

#include <optional>
#include <vector>

#include "core/schema.h"
#include "medley/config.h"

namespace medley {

/// Throws InputError if the config asks for robust sums of uploads that the server cannot see one by one.
void check_aggregation(const Config& config);

/// An upload whose measurements are no longer than aggregate.clip_norm. Each kind of content is clipped on its own.
/// Weights that have a field of the same name and shape in `sent` are measured from that.
Arrays clipped(Arrays upload, const Arrays& sent, const Schema& schema, const Config& config);

/// The median or trimmed mean of uploads, value by value.
class RobustSum {
 public:
  /// Whether the config asks for one.
  static bool is_wanted(const Config& config);

  RobustSum(Schema schema, const Config& config, int64_t classes);

  void add(const Arrays& upload, double weight);
  /// float64 totals to use in place of the plain ones, for the fields that hold measurements. Where uploads have rows
  /// for each class and say which they hold, a row's estimate is over its holders alone.
  Arrays totals() const;

 private:
  struct Sender {
    Arrays upload;
    double weight;
  };

  const Field* mask_for(const Field& field) const;
  Array total_of(const Field& field, const std::vector<const Sender*>& senders) const;
  double estimate(std::vector<double>& values) const;

  Schema schema_;
  std::optional<double> trim_;  // nothing for the median
  int64_t classes_;
  std::vector<Sender> senders_;
};

}  // namespace medley
