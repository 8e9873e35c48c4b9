// Fitting scaling and vocabularies to training data, without pooling any rows: each client surveys its own, and only
// the sum of the surveys is shared.
#pragma once

#include "core/schema.h"
#include "data/dataset.h"
#include "medley/config.h"

namespace medley {

/// What each client sends. It is empty if there is nothing to fit in common.
Schema survey_schema(const Corpus& corpus, const Config& config);

/// One client's part, from its training rows alone. The fields are float64 or int64.
Arrays survey(const Corpus& corpus, const Share& share, const Config& config);

/// The sum of several clients' parts, as if each had sent its own.
Arrays survey(const Corpus& corpus, std::span<const Share> shares, const Config& config);

/// The target's fields of a survey, under the names that the columns' have. They share memory with it.
Arrays target_moments(const Arrays& total);

/// The corpus as the networks see it, row for row, given the sum of all clients' surveys.
Corpus fitted(Corpus corpus, const Split& split, const Arrays& total, const Config& config);

}  // namespace medley
