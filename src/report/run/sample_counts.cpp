#include "report/run/sample_counts.h"

#include "medley/text.h"
#include "report/wording.h"

namespace medley::report {
namespace {

std::string count_cell(int64_t own, bool all_told) {
  return own > 0 || all_told ? with_commas(own) : percent_cell(Figure());
}

}  // namespace

SampleCounts::SampleCounts(const RunSummary& summary)
    : all_{.name = "all", .scores = summary.scores, .majority_accuracy = summary.majority_accuracy} {
  for (const ClientResult& client : summary.clients) {
    told_.train_samples += client.train_samples;
    told_.validation_samples += client.validation_samples;
    told_.test_samples += client.test_samples;
  }
  all_.train_samples = std::max(told_.train_samples, summary.train_samples);
  all_.validation_samples = std::max(told_.validation_samples, summary.validation_samples);
  all_.test_samples = std::max(told_.test_samples, summary.test_samples);
}

std::string SampleCounts::train_cell(const ClientResult& client) const {
  return count_cell(client.train_samples, told_.train_samples == all_.train_samples);
}

std::string SampleCounts::test_cell(const ClientResult& client) const {
  return count_cell(client.test_samples, told_.test_samples == all_.test_samples);
}

}  // namespace medley::report
