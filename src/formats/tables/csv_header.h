// What the first records of a table are: a title, a header, a row of units, or data.
#pragma once

#include <span>
#include <string>

#include "formats/tables/csv_records.h"
#include "formats/tables/table.h"

namespace medley {

/// How many records stand above the header, or above the first row, of a table with `width` columns.
size_t count_title(std::span<const CsvRecord> records, size_t width, const TableOptions& options);

/// Whether the first record names the columns. Throws InputError if it may as well be a damaged row.
bool has_header(std::span<const CsvRecord> records, size_t width, const TableOptions& options,
                const std::string& where);

/// Whether the first record lacks a name only for the row names that R writes.
bool has_row_names(std::span<const CsvRecord> records, size_t width);

/// Whether the second record, below a header, gives the units of the columns.
bool has_units(std::span<const CsvRecord> records, size_t width);

/// The names in a header, or else those of the config, or else numbers.
Names names_in(const CsvRecord& header, size_t width);
Names names_without_header(size_t width, const TableOptions& options, const std::string& where);

}  // namespace medley
