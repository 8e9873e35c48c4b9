// Images that a table names, a row for each, beside their labels.
#pragma once

#include "data/sources/raw_samples.h"
#include "formats/tables/table.h"

namespace medley {

/// The first column whose first cell names an image under the table's folder. Empty if there is none.
std::string column_of_images(const TableFile& table);

/// The file of each row. A cell is a path from the table's folder, or else the name of one file under that folder, with
/// or without its ending. Throws InputError, naming the row, if there is none or more than one.
std::vector<fs::path> images_named_in(const TableFile& table, const std::string& column);

}  // namespace medley
