// The values of categorical columns and how often each comes, from counts that clients can add up.
#pragma once

#include <span>

#include "core/schema.h"
#include "data/dataset.h"
#include "data/reading.h"

namespace medley {

/// "categories" counts each column's values in buckets, under several hashes. "category_sums" adds up the values in
/// each bucket, which makes it an invertible Bloom lookup table (Goodrich and Mitzenmacher, 2011): up to some 6,000
/// distinct values can be read back from it exactly.
Schema category_fields(int64_t columns, const Reading& reading);

/// Adds the last columns of some rows.
void add_categories(const Dataset& raw, const Rows& rows, const Arrays& total);

/// Adds one value of a column, so many times.
void add_category(int64_t column, int64_t value, int64_t count, const Arrays& total);

/// A column's `most` commonest values. Where they cannot be read back, they are told apart by buckets alone.
InputFit::Categories categories_in(const Arrays& total, int64_t column, int64_t most);

/// The fullest buckets, fullest first. What came once is left out, so that training meets the unknown too.
std::vector<int64_t> commonest(std::span<const int64_t> counts, int64_t most);

}  // namespace medley
