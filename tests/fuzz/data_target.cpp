// sources: data/benchmarks/idx.cpp data/benchmarks/cifar.cpp formats/arrays/npy.cpp formats/arrays/pickled_arrays.cpp
// formats/arrays/pickle.cpp sources: formats/tables/delimited.cpp formats/tables/csv_header.cpp
// formats/tables/csv_records.cpp formats/tables/table_text.cpp sources: formats/tables/cells.cpp
// data/tables/spellings.cpp core/text.cpp formats/images/exif.cpp
#include <cstdlib>

#include "core/files.h"
#include "data/benchmarks/cifar.h"
#include "data/benchmarks/idx.h"
#include "data/tables/spellings.h"
#include "formats/arrays/npy.h"
#include "formats/arrays/pickled_arrays.h"
#include "formats/images/exif.h"
#include "formats/tables/arrow.h"
#include "formats/tables/cells.h"
#include "formats/tables/delimited.h"
#include "formats/tables/table_text.h"
#include "fuzz/target.h"

namespace medley::fuzz {
namespace {

using namespace std::string_literals;

ByteSource source_of(std::string_view bytes) {
  return [bytes](int64_t most) mutable {
    const std::string_view taken = bytes.substr(0, most);
    bytes.remove_prefix(taken.size());
    return std::string(taken);
  };
}

StoredFile member(const std::string& name, std::string_view bytes) { return {name, name, source_of(bytes)}; }

std::string npy(const std::string& type, const char* order, const char* shape, const std::string& values) {
  const std::string header = fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}\n", type, order, shape);
  return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + values;
}

// An ndarray as NumPy pickles it.
std::string pickled(const std::string& shape, const char* type, const std::string& payload) {
  return "cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85"
         "C\1b\x87R(K\1"s +
         shape + "cnumpy\ndtype\n\x8C\2" + type + "\x89\x88\x87R(K\3\x8C\1<tb\x89" + payload + "tb";
}

std::string pickled_dict(const std::string& x) {
  const std::string y = pickled("K\1\x85", "i4", "C\4\1\0\0\0"s);
  return npy("|O", "False", "()", "\x80\3" + pickled(")", "O8", "]}(\x8C\1x" + x + "\x8C\1y" + y + "ua") + '.');
}

// The labels take the first 10 bytes.
void parse_idx(std::string_view bytes) {
  IdxReader reader;
  reader.add(member("train-labels-idx1-ubyte", bytes.substr(0, 10)));
  reader.add(member("train-images-idx3-ubyte", bytes.substr(std::min<size_t>(10, bytes.size()))));
  reader.finish(true);
}

void parse_cifar(std::string_view bytes) {
  CifarReader reader;
  reader.add(member(bytes.size() % 2 == 0 ? "train.bin" : "data_batch_1.bin", bytes));
  reader.finish();
}

void parse_npy(std::string_view bytes) {
  const Npy array = read_npy(source_of(bytes));
  array.texts();
  if (array.is_text()) return;
  for (const DType type : {DType::kUint8, DType::kInt64, DType::kFloat32}) array.numbers(type);
}

// Our scanner and Arrow's parser must agree on the rows, or cells would land beside another row's label.
void parse_table(std::string_view bytes) {
  require_text(bytes, "a table");
  const std::string text = table_text(bytes);
  const Dialect dialect = sniff(text, {}, "a table");
  TableFile table{.columns = std::vector<Column>(dialect.names.size())};
  table.lines = for_each_block(text, dialect, "a table", [&](std::string_view rows) {
                  append_csv(rows, dialect.delimiter, table);
                }).rows;
  for (const Column& column : table.columns) {
    if (column.size() != table.rows()) std::abort();
    for (size_t row = 0; row < table.rows(); ++row) {
      comes_before(Spellings({}).category_key(column[row], ','), column.name);
      for_each_word(folded(column[row]), [](std::string_view word) { return hash_of(word) != 0; });
    }
  }
}

Seeds idx_seeds() { return {"\0\0\x08\1\0\0\0\2\0\1"s + "\0\0\x08\3\0\0\0\2\0\0\0\1\0\0\0\2wxyz"s}; }

Seeds cifar_seeds() { return {std::string(3073, 1), std::string(3074, 2)}; }

Seeds npy_seeds() {
  return {npy("<f2", "False", "(2, 3)", std::string(12, 'a')), npy(">i8", "True", "(2, 1, 2)", std::string(32, 'b')),
          npy("<U2", "False", "(1,)", "a\0\0\0\1\xF6\1\0"s), npy("|b1", "False", "()", "\1")};
}

Seeds pickle_seeds() {
  return {pickled_dict(pickled("K\1K\2\x86", "f4", "C\x08wxyzwxyzq\1")),
          pickled_dict(pickled("K\1K\2\x86", "O8", "](]\x94(K\1M\2\3eK\2e"))};
}

Seeds table_seeds() {
  return {"a,b,label\n1,\"x \"\"y\"\"\nz\",p\n2.5,?,q\n", "Title\r\n\r\nn;é;k\r\n1.234,5;\x93猫;\r\n−2;b;c\r\n",
          "sep=|\n# note\n1|2\n3|4\n",
          "\xFF\xFE"
          "1\0\t\0"
          "2\0\n\0"s,
          "1 2  3\n4 5 6\n"};
}

Seeds exif_seeds() {
  return {
      "\xFF\xD8\xFF\xE1\0\x22"
      "Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\6\0\0\0\0\0\0"s};
}

const Target kIdx{"idx", idx_seeds, parse_idx};
const Target kCifar{"cifar", cifar_seeds, parse_cifar};
const Target kNpy{"npy", npy_seeds, parse_npy};
const Target kPickle{"pickle", pickle_seeds, read_pickled_arrays};
const Target kTable{"table", table_seeds, parse_table};
const Target kExif{"exif", exif_seeds,
                   [](std::string_view file) { upright(Image(1, 2, 3), exif_orientation(exif_in_jpeg(file))); }};

}  // namespace
}  // namespace medley::fuzz
