#pragma once

#include "methods/commons/learner.h"

namespace medley::commons {

/// The head that the learner makes of one site's rows.
class LocalHead {
 public:
  /// Without `keep_gram`, a later stage finds the class means of the earlier rows, and not their spread.
  LocalHead(const Problem& problem, bool keep_gram) : problem_(problem), keep_gram_(keep_gram) {
    problem_.coefficients = false;
  }

  /// Adds a stage's rows. A head is refined only while they are the site's first.
  void add(const SiteRows& rows);
  /// [fits, classes, width + 1], or undefined before the first rows.
  const Tensor& heads() const { return heads_; }

  void state(State& state) { state("local/heads", heads_)("local/totals", totals_); }

 private:
  Problem problem_;
  bool keep_gram_;
  Tensor heads_;
  Tensors totals_;
};

}  // namespace medley::commons
