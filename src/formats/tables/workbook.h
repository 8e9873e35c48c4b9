// Excel workbooks, in the Office Open XML format.
#pragma once

#include "formats/tables/table.h"

namespace medley {

bool is_workbook_name(const std::string& name);

/// One sheet as tab-separated text, with a line for each of its rows. Without a name it is the first that is visible,
/// and `table` is warned of the others. A formula gives its saved result, and a date is written as in ISO 8601.
std::string read_sheet(const std::filesystem::path& file, const TableOptions& options, TableFile& table);

}  // namespace medley
