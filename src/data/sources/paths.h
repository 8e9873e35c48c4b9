// What the names of files and folders say of the samples in them: their side of the split, and their client.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/sources/raw_samples.h"

namespace medley {

/// The side that a word such as "train", "val" or "Test" stands for.
std::optional<Side> side_called(std::string_view word);

/// Takes such a word out of a name, and sets `side` by it: "x_train" becomes "x".
std::string without_side(std::string_view name, Side& side);

/// Sets each entry's side from folders called train, val or test that pair up, removes those folders, and sorts by
/// side. With `last_is_class`, such a name beside others in the innermost folders is that of a class.
void take_sides_from_folders(std::vector<Entry>& entries, bool last_is_class, RawSamples& records);

/// Removes the first folders that all entries share, while every entry has more than `keep`.
void drop_common_folders(std::vector<Entry>& entries, size_t keep);

/// Sets the sides and clients of files that hold many samples each, and sorts by side. A client is a folder, or else a
/// file. With `by_file` false, the files of one folder are always one client.
void name_clients(std::vector<Entry>& entries, bool by_file, RawSamples& records);

}  // namespace medley
