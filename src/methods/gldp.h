// GLDP's two prototype losses, apart from its protocol.
#pragma once

#include <functional>

#include "train/prototypes.h"

namespace medley::gldp {

/// L_LP: the mean, over the classes in both the batch and `teacher`, of KL(softmax(old) ‖ softmax(the batch's class
/// mean)). `through` is applied to both before the softmax.
Tensor temporal_loss(const Tensor& features, const Tensor& labels, const Bank& teacher,
                     const std::function<Tensor(const Tensor&)>& through);

/// L_GP: the mean squared error from the global prototypes, of the batch's class means or else of its samples. Only
/// classes that have one count.
Tensor global_loss(const Tensor& features, const Tensor& labels, const Bank& global, bool by_class);

}  // namespace medley::gldp
