// Linear, logistic and Cox regression on one site's rows: the negative log likelihood and its derivatives, in float64.
#pragma once

#include "methods/commons/problem.h"

namespace medley::commons {

/// Some rows, for one output.
struct Sample {
  Tensor x;       ///< [rows, parameters]; the last column is ones.
  Tensor y;       ///< [rows], or for survival [rows, 2]
  Tensor offset;  ///< [rows], which is added to the scores.

  int64_t size() const { return x.size(0); }
  Sample rows(const Tensor& places) const {
    return {x.index_select(0, places), y.index_select(0, places), offset.index_select(0, places)};
  }
};

struct Derivatives {
  Tensor loss;
  Tensor gradient;
  Tensor hessian;
};

/// The rows of a site with its own intercept, which is solved for here and never leaves: the derivatives are those of
/// the profile likelihood. Cox's model has no intercept, and is always stratified by site.
enum class Intercept : uint8_t { kShared, kOwn };

Tensor loss_at(TaskKind task, const Sample& sample, const Tensor& parameters);
Derivatives derivatives_at(TaskKind task, const Sample& sample, const Tensor& parameters, Intercept intercept);

/// [rows, parameters]: each row's part of the gradient, with the site's own intercept.
Tensor row_gradients(TaskKind task, const Sample& sample, const Tensor& parameters);

struct Schoenfeld {
  Tensor times;      ///< Of the events.
  Tensor residuals;  ///< [events, parameters]: each one's columns, less the mean that Cox's model expects.
};

Schoenfeld schoenfeld_residuals(const Sample& sample, const Tensor& parameters);

}  // namespace medley::commons
