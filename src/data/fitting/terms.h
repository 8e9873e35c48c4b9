// Reference levels and interactions: what `data.reference` and `data.interactions` make of a table's inputs.
#pragma once

#include "data/dataset.h"
#include "data/reading.h"

namespace medley {

/// Puts each reference level first among its column's values, and then adds the products. Throws InputError if a key
/// names a column or a level that has no input.
void add_terms(const Preparation& preparation, InputFit& fit);

/// A fit's products, as the inputs that they become.
std::vector<Interaction> interactions_of(const InputFit& fit);

}  // namespace medley
