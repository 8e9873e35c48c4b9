#pragma once

#include "medley/results.h"

namespace medley::report {

/// A run's numbers of samples, of which real sites may tell only the totals.
class SampleCounts {
 public:
  explicit SampleCounts(const RunSummary& summary);

  /// A row called "all", with the totals.
  const ClientResult& all() const { return all_; }
  /// A dash stands for a number that its site may have kept to itself.
  std::string train_cell(const ClientResult& client) const;
  std::string test_cell(const ClientResult& client) const;

 private:
  ClientResult told_;
  ClientResult all_;
};

}  // namespace medley::report
