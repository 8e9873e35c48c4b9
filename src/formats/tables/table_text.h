// From a CSV or TSV file to its text, within the limits.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "formats/tables/table.h"

namespace medley {

/// Throws InputError, naming `where`, if these first bytes are those of a spreadsheet or another binary file.
void require_text(std::string_view bytes, const std::string& where);

/// The bytes of a table as UTF-8 with LF line ends, from UTF-8, UTF-16 or Windows-1252.
std::string table_text(std::string_view bytes);

/// That of a file, compressed or not, in whole lines. A file that is too large, or has too many lines or too long a
/// one, is refused before it is held in memory.
std::string read_table_text(const std::filesystem::path& file, Portion portion);

}  // namespace medley
