#pragma once

#include "sites/agreement.h"

namespace medley::sites {

/// What a site's data must be like, to go with that of the sites so far. The server holds each survey to it, and
/// `medley join --check` holds a site's own to the server's copy.
class Expectation {
 public:
  explicit Expectation(TaskKind task) : classifies_(task == TaskKind::kClassification) {}
  /// Once the run has begun.
  static Expectation of(const Agreement& agreement);
  static Expectation from(const Json& json);
  Json json() const;

  /// Takes in a site's answer to the survey. Throws InputError, and stays as it was, if that does not fit.
  void add(const ControlMessage& survey);
  const Names& classes() const { return classes_; }

 private:
  bool classifies_;
  bool begun_ = false;
  Names classes_;  // empty until the first site
  Layout layout_;
  Json fields_;  // the type and shape of each of the survey's
  Shape shape_;  // of an image or a window, if known
};

}  // namespace medley::sites
