// What the methods that average weights have in common. Weights are averaged within each architecture.
#pragma once

#include "methods/method.h"

namespace medley {

/// The fields by which some or all of the networks' tensors travel. With several architectures, a field's name begins
/// with its architecture's.
class SharedWeights {
 public:
  /// `end` gives the first node of a network that stays private. By default nothing does.
  explicit SharedWeights(const Setup& setup, const std::function<int(const Graph&)>& end = {});

  /// The first client of each architecture.
  const Cohort& founders() const { return founders_; }
  const Schema& schema() const { return schema_; }
  /// The schema as a sum that is weighted by each client's number of samples.
  Upload weighted_upload() const;

  /// The fields of one model.
  Tensors pack(const Model& model) const;
  /// The same for a weighted upload.
  Tensors pack_weighted(const Context& context) const;
  /// The tensors among `fields` that belong to this network, under its own names.
  Tensors unpack(const Tensors& fields, const Graph& graph) const;

  /// The fields of the founders' first models.
  Tensors initial() const;
  /// Replaces or adds each field that anyone uploaded by its mean.
  void average(Tensors& fields, const Sums& sums) const;

 private:
  std::string prefix(const Graph& graph) const { return founders_.size() > 1 ? graph.name() + '/' : ""; }

  const Setup& setup_;
  Cohort founders_;
  Schema schema_;
};

}  // namespace medley
