// What the columns of a study's tables are, and how a site's own become those. docs/dictionary.md describes both files.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "medley/config.h"

namespace medley {

enum class ColumnType : uint8_t { kNumber, kBinary, kCategory, kDate };

struct ValueRange {
  double low = 0;
  double high = 0;
};

struct Dictionary {
  struct Entry {
    std::string name;
    ColumnType type = ColumnType::kNumber;
    std::string unit;
    std::optional<ValueRange> range;
    Names categories;  ///< With none, any will do.
    std::string description;
  };

  std::vector<Entry> columns;

  /// Throws InputError, naming `source` and the line.
  static Dictionary parse(std::string_view toml, const std::string& source);
  static Dictionary read(const fs::path& file);
  std::string text() const;
  /// In any letter case, or nullptr.
  const Entry* find(std::string_view name) const;
  void add(Entry entry);

 private:
  std::map<std::string, size_t> places_;
};

struct ColumnMapping {
  struct Entry {
    std::string name;  ///< In the dictionary.
    std::string from;  ///< In the site's files.
    std::string unit;
    double factor = 1;
    double offset = 0;
    std::vector<std::pair<std::string, std::string>> codes;
    Names missing;
    std::string date_format;
    std::optional<ValueRange> range;  ///< In place of the dictionary's.

    bool states_factor = false;  ///< Be it 1.

    bool converts() const { return factor != 1 || offset != 0; }
  };

  std::vector<Entry> columns;
  std::string source;
  std::string toml;

  static ColumnMapping parse(std::string_view toml, const std::string& source);
  static ColumnMapping read(const fs::path& file);
  const Entry* find(std::string_view name) const;
};

}  // namespace medley
