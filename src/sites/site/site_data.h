#pragma once

#include <set>

#include "federation/plan/experiment.h"
#include "privacy/noisy_survey.h"
#include "sites/agreement.h"

namespace medley::sites {

/// A site's data, on its way from the files to an Experiment in which only that site's share is used.
class SiteData {
 public:
  /// Reads the data. In a rehearsal the site has its share of the config's split, and otherwise all of `data.path`.
  SiteData(Config config, const Methods& methods, const Kit& kit, bool rehearsal);

  Names class_names() const;
  Layout layout() const { return Layout::of(corpus_.preparation->reading); }
  /// That of an image or a window. The other kinds have theirs only once they are fitted, and give an empty one.
  Shape fixed_shape() const;
  ClientSummary sample_counts() const;
  /// Reads the data again if the federation has its columns in another order, or another range of pixels.
  void conform(const Layout& federation);
  Schema survey_schema() const;
  Arrays survey() const;
  /// That for a study that protects patients, and the raw rows that it is about.
  privacy::NoisySurvey noisy_survey() const;
  View training_rows() const { return {corpus_.data, split_.shares[share_].train}; }
  /// Throws InputError if the study protects patients, and this site would tell of its rows by how it reads them.
  void require_fit_for_noise(bool rehearsal) const;
  /// Of the samples, and of which are this site's.
  std::string fingerprint() const;
  /// Those that have come up since the last call.
  Names take_warnings();

  /// Throws InputError unless the site's public data has this fingerprint.
  void require_public_data(const std::string& sha256);

  /// Fits the data to the federation's classes and survey, and builds the site's network.
  Description describe(const Names& classes, const Arrays& total);
  /// Throws InputError if the site does not fit what was agreed.
  Experiment experiment(const Agreement& agreement);
  /// What would be agreed if all sites were like this one, and had every reference level. Nothing but showing what
  /// would leave may follow it.
  Agreement presumed_agreement();

 private:
  struct Fitted {
    std::string to;  // the hash of the classes and the survey
    Experiment alone;
    Description description;
  };

  const Fitted& fit(const Names& classes, const Arrays& total);

  const Methods& methods_;
  int site_;
  int sites_;
  Config config_;
  Config cutting_;  // the same, with what splitting the data takes
  Corpus corpus_;
  Split split_;
  int share_ = 0;  // its place in split_
  std::optional<Fitted> fitted_;
  std::set<std::string> warned_;
};

/// Reads a real site's own data. If the files are there and cannot be read as the study has it, that is DataDisagrees.
Corpus load_own_data(Config& config);

}  // namespace medley::sites
