// All that Apache Arrow does for us. In a build without it, each of these is an InputError that says so.
#pragma once

#include <filesystem>
#include <string_view>

#include "formats/tables/table.h"

namespace medley {

/// Adds whole rows of strict CSV to a table that has its columns.
void append_csv(std::string_view rows, char delimiter, TableFile& table);

/// Numbers become the shortest text that reads back to them, so that they mean what they would in a CSV file.
TableFile read_parquet(const std::filesystem::path& file, Portion portion);

}  // namespace medley
