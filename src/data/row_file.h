#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace medley {

/// Rows of numbers in a file of the cache, where they are written in any order. Each has a checksum, so a row that is
/// absent or was torn by a crash reads as missing. Threads and processes may share the file if they write a row alike.
class RowFile {
 public:
  /// A file that has no `name` vanishes with this object.
  RowFile(const std::string& name, int64_t width);
  RowFile(const RowFile&) = delete;
  RowFile& operator=(const RowFile&) = delete;
  ~RowFile();

  /// Whether the row was there. If not, `values` holds anything.
  bool read(int64_t row, std::span<float> values) const;
  void write(int64_t row, std::span<const float> values) const;

 private:
  int64_t row_bytes_;
  int descriptor_;
};

}  // namespace medley
