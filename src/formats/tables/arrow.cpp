#include "formats/tables/arrow.h"

#include "medley/errors.h"

#ifdef MEDLEY_ARROW

#include <arrow/array.h>
#include <arrow/csv/parser.h>
#include <arrow/io/file.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <parquet/arrow/reader.h>
#include <parquet/column_reader.h>
#include <parquet/exception.h>

#include <cmath>
#include <numeric>

#include "core/text.h"
#include "core/threads/run_context.h"
#include "formats/tables/cells.h"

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
  const auto number = static_cast<const Typed&>(values).Value(row);
  return std::isnan(number) ? "" : fmt::to_string(number);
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
  throw PastLimit("{} unpacks to more than the limit of {}", table.where, human_bytes(kMaxTableBytes));
}

// A dictionary lets one long string stand in any number of rows. These are measured where they lie, without copies.
double string_bytes(parquet::ColumnReader& column, double most) {
  constexpr int64_t kAtOnce = 4096;
  auto& strings = dynamic_cast<parquet::ByteArrayReader&>(column);
  std::vector<parquet::ByteArray> values(kAtOnce);
  std::vector<int16_t> definitions(kAtOnce);
  std::vector<int16_t> repetitions(kAtOnce);
  double bytes = 0;
  for (int64_t count = 0; bytes <= most && strings.HasNext();) {
    check_stop();
    if (strings.ReadBatch(kAtOnce, definitions.data(), repetitions.data(), values.data(), &count) == 0) break;
    for (const parquet::ByteArray& value : std::span(values).first(count)) bytes += value.len;
  }
  return bytes;
}

// Runs of one value compress without bound, so the size is that of the values once they are laid out.
void check_size(parquet::ParquetFileReader& file, const TableFile& table) {
  constexpr auto kMost = static_cast<double>(kMaxTableBytes);
  const parquet::FileMetaData& claims = *file.metadata();
  if (claims.num_columns() > kMaxColumns)
    throw PastLimit("{} has more than the limit of {} columns", table.where, with_commas(kMaxColumns));
  double bytes = 0;
  double stored = 0;
  double rows = 0;
  std::vector<std::pair<int, int>> strings;
  for (int group = 0; group < claims.num_row_groups(); ++group) {
    const auto part = claims.RowGroup(group);
    stored += static_cast<double>(part->total_byte_size());
    rows += static_cast<double>(part->num_rows());
    for (int i = 0; i < claims.num_columns(); ++i) {
      const parquet::ColumnDescriptor& column = *claims.schema()->Column(i);
      const parquet::Type::type type = column.physical_type();
      if (type == parquet::Type::BYTE_ARRAY) strings.emplace_back(group, i);
      const int width = type == parquet::Type::DOUBLE || type == parquet::Type::INT64 ? 8 : 4;
      bytes += std::max(width, column.type_length()) *
               static_cast<double>(std::max(part->num_rows(), part->ColumnChunk(i)->num_values()));
    }
  }
  if (std::max(bytes, stored) > kMost) refuse_size(table);
  if (rows > kMaxRows) throw PastLimit("{} has more than the limit of {} rows", table.where, with_commas(kMaxRows));
  for (const auto& [group, i] : strings) {
    bytes += string_bytes(*file.RowGroup(group)->Column(i), kMost - bytes);
    if (bytes > kMost) refuse_size(table);
  }
}

// The places in the file of the columns that are used.
std::vector<int> name_columns(const arrow::Schema& schema, TableFile& table) {
  std::vector<int> used;
  for (int i = 0; i < schema.num_fields(); ++i) {
    const arrow::Field& field = *schema.field(i);
    if (field.name().starts_with("__index_level_")) {
      table.notes.push_back(fmt::format("{}: the index that pandas wrote is not used", table.where));
    } else if (field.type()->num_fields() > 0) {
      table.warnings.push_back(fmt::format("{}: the nested column \"{}\" is not used", table.where, field.name()));
    } else {
      table.columns.emplace_back().name = trimmed(field.name());
      used.push_back(i);
    }
  }
  return used;
}

void read_columns(arrow::RecordBatchReader& batches, Portion portion, TableFile& table) {
  const std::vector<int> used = name_columns(*batches.schema(), table);
  int64_t rows = 0;
  int64_t bytes = 0;
  while (const std::shared_ptr<arrow::RecordBatch> batch = checked(batches.Next(), table)) {
    check(batch->ValidateFull(), table);
    for (size_t i = 0; i < used.size(); ++i) {
      check_stop();
      const std::shared_ptr<arrow::Array> values = batch->column(used[i]);
      Column& column = table.columns[i];
      bytes -= column.bytes();
      for (int64_t row = 0; row < batch->num_rows(); ++row) column.add(trimmed(cell_at(*values, row, table)));
      bytes += column.bytes();
      if (bytes > kMaxTableBytes) refuse_size(table);
    }
    rows += batch->num_rows();
    if (portion == Portion::kStartOfLarge) break;
  }
  table.lines.resize(rows);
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

TableFile read_parquet(const std::filesystem::path& file, Portion portion) {
  constexpr int64_t kCellsAtOnce = 1'000'000;
  TableFile table{.where = file.string()};
  try {
    parquet::ReaderProperties properties;
    properties.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties on_this_thread(false);
    on_this_thread.set_pre_buffer(false);
    parquet::arrow::FileReaderBuilder builder;
    check(builder.OpenFile(table.where, false, properties), table);
    const parquet::FileMetaData& claims = *builder.raw_reader()->metadata();
    const int64_t at_once = std::clamp<int64_t>(kCellsAtOnce / std::max(claims.num_columns(), 1), 1, 2 * kMaxClients);
    if (portion == Portion::kStartOfLarge && claims.num_rows() <= at_once) return table;
    check_size(*builder.raw_reader(), table);
    on_this_thread.set_batch_size(at_once);
    const auto reader = checked(builder.properties(on_this_thread)->Build(), table);
    read_columns(*checked(reader->GetRecordBatchReader(), table), portion, table);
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

TableFile read_parquet(const std::filesystem::path& file, Portion /*portion*/) { refuse(file.string()); }

}  // namespace medley

#endif
