// GLDP's banks and its two prototype losses, apart from its protocol.
#pragma once

#include <functional>

#include "methods/internals.h"
#include "train/prototypes.h"

namespace medley::gldp {

/// L_LP: the mean, over the classes in both the batch and `teacher`, of KL(softmax(old) ‖ softmax(the batch's class
/// mean)). `through` is applied to both before the softmax.
Tensor temporal_loss(const Tensor& features, const Tensor& labels, const Bank& teacher,
                     const std::function<Tensor(const Tensor&)>& through);

/// L_GP: the mean squared error from the global prototypes, of the batch's class means or else of its samples. Only
/// classes that have one count.
Tensor global_loss(const Tensor& features, const Tensor& labels, const Bank& global, bool by_class);

/// Where a bank has `each` rows for a class, the row of each sample: the nearest of its class, or, until all of those
/// are known, one in turn. Taking means by these rows in every round is k-means.
Tensor rows_for(const Tensor& features, const Tensor& labels, const Bank& bank, int64_t each);

/// Adds the fields of a bank: "global" and "known" on the way down, and "means" and "held" on the way up.
void declare_bank(int64_t rows, int64_t features, Schema& down, Schema& up);
/// The bank with the uploads' unweighted means folded in.
Bank with_uploads(const Bank& bank, const Sums& sums, double beta);

/// Predicts the class of the nearest known row, or while the bank is empty as `fallback` does.
Predictor nearest_in(const Bank& bank, int64_t each, const char* name, const Predictor& fallback);

}  // namespace medley::gldp
