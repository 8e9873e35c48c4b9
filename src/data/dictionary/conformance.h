// Holding tables to a dictionary, and drafting one from them.
#pragma once

#include "data/dictionary/dictionary.h"
#include "data/sources/raw_samples.h"
#include "formats/tables/table.h"

namespace medley {

/// Applies the reading's mapping, and looks for departures from its dictionary. Where that binds, it throws
/// DataDisagrees with all of them, and otherwise warns.
void conform_tables(std::vector<TableFile>& tables, RawSamples& records);

/// Entries for the columns that `data.where` reads. They are drafted before it removes any row.
Dictionary draft_for_conditions(const std::vector<TableFile>& tables, const Reading& reading);
/// An entry for each column that a settled reading uses: that of its own dictionary or of `for_conditions`, or else a
/// new one.
Dictionary draft_dictionary(const std::vector<TableFile>& tables, const Reading& reading,
                            const Dictionary& for_conditions);

/// Names the dictionary's categories among a table's levels, whether or not any row here has them.
void add_levels_of_dictionary(Preparation& preparation);

/// Where no data is at hand: sets the keys for the columns and the classes that a config leaves to its dictionary.
void pin_by_dictionary(Config& config);

}  // namespace medley
