#pragma once

#include "data/dataset.h"
#include "model/model.h"

namespace medley {

/// Running means of the features of each class, added up in float64.
class ClassMeans {
 public:
  ClassMeans(int64_t classes, int64_t features);

  void add(const Tensor& features, const Tensor& labels);
  /// float32 [classes, features], zero for a class with no sample.
  Tensor means() const;
  /// bool [classes]: the classes with a sample.
  Tensor held() const;

 private:
  Tensor sums_;
  Tensor counts_;
};

/// The class means of a model's features over `data`, in evaluation mode.
ClassMeans class_means(const Model& model, const View& data);

/// A prototype for each class that has been seen.
struct Bank {
  Bank(int64_t classes, int64_t features)
      : prototypes(zeros({classes, features})), known(zeros({classes}, DType::kBool)) {}
  Bank(Tensor values, Tensor present) : prototypes(std::move(values)), known(std::move(present)) {}

  /// The moving average β·old + (1 − β)·new. A class that only one of the two has keeps that one's value.
  Bank folded(const Bank& fresh, double beta) const;
  bool empty() const { return !known.any().item<bool>(); }

  Tensor prototypes;  ///< float32 [classes, features]
  Tensor known;       ///< bool [classes]
};

/// For each row of `features`, the nearest prototype among the `known` ones, the lowest class winning a tie.
Tensor nearest_prototype(const Tensor& features, const Tensor& prototypes, const Tensor& known);

}  // namespace medley
