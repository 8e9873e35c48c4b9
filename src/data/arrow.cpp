#include "data/arrow.h"

#include "core/error.h"

#ifdef MEDLEY_ARROW

#include <arrow/array.h>
#include <arrow/chunked_array.h>
#include <arrow/csv/parser.h>
#include <arrow/io/file.h>
#include <arrow/scalar.h>
#include <arrow/table.h>
#include <parquet/arrow/reader.h>
#include <parquet/exception.h>

#include <numeric>

#include "core/stop.h"
#include "core/text.h"
#include "data/cells.h"

namespace medley {
namespace {

void check(const arrow::Status& status, const TableFile& table) {
  if (!status.ok()) throw InputError("{} is damaged or cut off: {}", table.where, status.message());
}

template <class T>
T checked(arrow::Result<T> result, const TableFile& table) {
  check(result.status(), table);
  return std::move(result).ValueUnsafe();
}

template <class Typed>
std::string number_at(const arrow::Array& values, int64_t row) {
  return fmt::to_string(static_cast<const Typed&>(values).Value(row));
}

std::string cell_at(const arrow::Array& values, int64_t row, const TableFile& table) {
  if (values.IsNull(row)) return "";
  switch (values.type_id()) {
    case arrow::Type::DOUBLE:
      return number_at<arrow::DoubleArray>(values, row);
    case arrow::Type::FLOAT:
      return number_at<arrow::FloatArray>(values, row);
    case arrow::Type::INT64:
      return number_at<arrow::Int64Array>(values, row);
    case arrow::Type::INT32:
      return number_at<arrow::Int32Array>(values, row);
    case arrow::Type::STRING:
    case arrow::Type::BINARY:
      return static_cast<const arrow::BinaryArray&>(values).GetString(row);
    case arrow::Type::DICTIONARY: {
      const auto& coded = static_cast<const arrow::DictionaryArray&>(values);
      return cell_at(*coded.dictionary(), coded.GetValueIndex(row), table);
    }
    default:
      return checked(values.GetScalar(row), table)->ToString();
  }
}

[[noreturn]] void refuse_size(const TableFile& table) {
  throw InputError("{} unpacks to more than the limit of {}", table.where, human_bytes(kMaxTableBytes));
}

// Counts a cell as the two bytes that the least would take in CSV, since runs of one value compress without bound.
void check_claims(const parquet::FileMetaData& claims, const TableFile& table) {
  if (claims.num_columns() > kMaxColumns)
    throw InputError("{} has more than the limit of {} columns", table.where, with_commas(kMaxColumns));
  double bytes = 0;
  for (int group = 0; group < claims.num_row_groups(); ++group) {
    const auto rows = claims.RowGroup(group);
    bytes += std::max(static_cast<double>(rows->total_byte_size()),
                      2.0 * static_cast<double>(rows->num_rows()) * claims.num_columns());
  }
  if (bytes > static_cast<double>(kMaxTableBytes)) refuse_size(table);
}

void read_columns(parquet::arrow::FileReader& reader, TableFile& table) {
  const std::shared_ptr<arrow::Table> all = checked(reader.ReadTable(), table);
  check(all->ValidateFull(), table);
  int64_t bytes = 0;
  for (int i = 0; i < all->num_columns(); ++i) {
    const arrow::Field& field = *all->field(i);
    if (field.name().starts_with("__index_level_")) continue;  // pandas' row numbers
    if (field.type()->num_fields() > 0) {
      table.warnings.push_back(fmt::format("{}: the nested column \"{}\" is not used", table.where, field.name()));
      continue;
    }
    Column& column = table.columns.emplace_back();
    column.name = trimmed(field.name());
    for (const auto& chunk : all->column(i)->chunks()) {
      check_stop();
      for (int64_t row = 0; row < chunk->length(); ++row) {
        column.add(trimmed(cell_at(*chunk, row, table)));
        if (bytes + column.bytes() > kMaxTableBytes) refuse_size(table);
      }
    }
    bytes += column.bytes();
  }
  table.lines.resize(all->num_rows());
  std::iota(table.lines.begin(), table.lines.end(), 1);
}

}  // namespace

void append_csv(std::string_view rows, char delimiter, TableFile& table) {
  const arrow::csv::ParseOptions options{.delimiter = delimiter, .newlines_in_values = true};
  const auto width = static_cast<int32_t>(table.columns.size());
  while (!rows.empty()) {
    arrow::csv::BlockParser parser(options, width);
    uint32_t used = 0;
    check(parser.ParseFinal(rows, &used), table);
    if (used == 0) throw InputError("{} is damaged: a row could not be read", table.where);
    rows.remove_prefix(used);
    for (int32_t i = 0; i < width; ++i) {
      const auto add = [&column = table.columns[i]](const uint8_t* cell, uint32_t size, bool /*quoted*/) {
        column.add(trimmed({reinterpret_cast<const char*>(cell), size}));
        return arrow::Status::OK();
      };
      check(parser.VisitColumn(i, add), table);
    }
  }
}

TableFile read_parquet(const std::filesystem::path& file) {
  TableFile table{.where = file.string()};
  try {
    parquet::ReaderProperties properties;
    properties.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties on_this_thread(false);
    on_this_thread.set_pre_buffer(false);
    parquet::arrow::FileReaderBuilder builder;
    check(builder.OpenFile(table.where, false, properties), table);
    check_claims(*builder.raw_reader()->metadata(), table);
    read_columns(*checked(builder.properties(on_this_thread)->Build(), table), table);
  } catch (const parquet::ParquetException& error) {
    throw InputError("{} is damaged or cut off: {}", table.where, error.what());
  }
  return table;
}

}  // namespace medley

#else

namespace medley {
namespace {

[[noreturn]] void refuse(const std::string& file) {
  throw InputError("{} is a table, and this medley was built without Arrow. Build it with -DMEDLEY_ARROW=ON", file);
}

}  // namespace

void append_csv(std::string_view /*rows*/, char /*delimiter*/, TableFile& table) { refuse(table.where); }

TableFile read_parquet(const std::filesystem::path& file) { refuse(file.string()); }

}  // namespace medley

#endif
