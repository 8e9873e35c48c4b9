#include "data/fitting/categories.h"

#include <array>
#include <numeric>
#include <optional>
#include <unordered_map>

#include "data/fitting/encoding.h"
#include "formats/tables/cells.h"

namespace medley {
namespace {

constexpr const char* kCounts = "categories";
constexpr const char* kSums = "category_sums";
constexpr int64_t kCells = kCategoryHashes * kCategoryBuckets;
constexpr int64_t kHalf = int64_t{1} << 26U;
constexpr int64_t kPieces = 3;
constexpr int64_t kMostCount = int64_t{1} << 36U;  // so that a piece times a count fits

// A value's two halves, and a check by which a bucket with one value is told from a mixed one.
std::array<int64_t, kPieces> pieces_of(int64_t value) {
  const uint64_t check = hash_of(fmt::format_int(value).c_str());
  return {value % kHalf, value / kHalf, static_cast<int64_t>(check % kHalf)};
}

int64_t cell_of(int64_t value, int64_t hash) {
  return hash * kCategoryBuckets + bucket_of(static_cast<double>(value), hash);
}

// One column's part of the two fields.
struct Cells {
  std::span<int64_t> counts;
  std::span<int64_t> sums;  // empty under the first rules

  // The sums of a damaged survey may wrap, and then fail the check.
  void add(int64_t value, int64_t count) const {
    const std::array pieces = pieces_of(value);
    for (int64_t hash = 0; hash < kCategoryHashes; ++hash) {
      const int64_t cell = cell_of(value, hash);
      __builtin_add_overflow(counts[cell], count, &counts[cell]);
      for (int64_t i = 0; i < kPieces && !sums.empty(); ++i)
        __builtin_add_overflow(sums[cell * kPieces + i], count * pieces[i], &sums[cell * kPieces + i]);
    }
  }

  std::optional<int64_t> only_value_in(int64_t cell) const {
    const int64_t count = counts[cell];
    if (count <= 0 || count > kMostCount) return std::nullopt;
    const int64_t low = sums[cell * kPieces] / count;
    const int64_t high = sums[cell * kPieces + 1] / count;
    if (std::min(low, high) < 0 || std::max(low, high) >= kHalf) return std::nullopt;
    const int64_t value = high * kHalf + low;
    const auto times_count = [&](int64_t piece) { return piece * count; };
    const bool alone = std::ranges::equal(pieces_of(value), sums.subspan(cell * kPieces, kPieces), {}, times_count);
    return alone && cell_of(value, cell / kCategoryBuckets) == cell ? std::optional(value) : std::nullopt;
  }
};

Cells cells_of(const Arrays& total, int64_t column) {
  Cells cells{.counts = total.at(kCounts).values<int64_t>().subspan(column * kCells, kCells)};
  if (total.contains(kSums))
    cells.sums = total.at(kSums).values<int64_t>().subspan(column * kCells * kPieces, kCells * kPieces);
  return cells;
}

struct Category {
  int64_t value;
  int64_t count;
};

// Takes out each value that has a bucket to itself, which frees others, until none is left.
std::optional<std::vector<Category>> read_back(const Cells& given) {
  if (given.sums.empty()) return std::nullopt;
  std::vector<int64_t> counts(given.counts.begin(), given.counts.end());
  std::vector<int64_t> sums(given.sums.begin(), given.sums.end());
  const Cells cells{counts, sums};
  std::vector<int64_t> waiting(kCells);
  std::iota(waiting.begin(), waiting.end(), 0);
  std::vector<Category> found;
  while (!waiting.empty() && std::ssize(found) < kCells) {
    const int64_t cell = waiting.back();
    waiting.pop_back();
    const std::optional<int64_t> value = cells.only_value_in(cell);
    if (!value) continue;
    found.push_back({*value, counts[cell]});
    cells.add(*value, -found.back().count);
    for (int64_t hash = 0; hash < kCategoryHashes; ++hash) waiting.push_back(cell_of(*value, hash));
  }
  return std::ranges::count(counts, 0) == kCells ? std::optional(found) : std::nullopt;
}

}  // namespace

Schema category_fields(int64_t columns, const Reading& reading) {
  Schema schema{{kCounts, Content::kCounts, DType::kInt64, {columns, kCategoryHashes, kCategoryBuckets}}};
  if (reading.rules > 1)
    schema.push_back({kSums, Content::kCounts, DType::kInt64, {columns, kCategoryHashes, kCategoryBuckets, kPieces}});
  return schema;
}

void add_categories(const Dataset& raw, const Rows& rows, const Arrays& total) {
  const int64_t columns = total.at(kCounts).shape()[0];
  const int64_t width = raw.sample_shape()[0];
  const std::span<const double> values = raw.samples.values<double>();
  for (int64_t column = 0; column < columns; ++column) {
    std::unordered_map<double, int64_t> counts;
    for (const int64_t row : rows) ++counts[values[(row + 1) * width - columns + column]];
    const Cells cells = cells_of(total, column);
    for (const auto& [value, count] : counts) cells.add(static_cast<int64_t>(value), count);
  }
}

void add_category(int64_t column, int64_t value, int64_t count, const Arrays& total) {
  cells_of(total, column).add(value, count);
}

InputFit::Categories categories_in(const Arrays& total, int64_t column, int64_t most) {
  const Cells cells = cells_of(total, column);
  const auto under = [&](int64_t hash) { return cells.counts.subspan(hash * kCategoryBuckets, kCategoryBuckets); };
  int64_t best = 0;
  for (int64_t hash = 1; hash < kCategoryHashes; ++hash) {
    if (std::ranges::count(under(hash), 0) < std::ranges::count(under(best), 0)) best = hash;
  }
  std::optional<std::vector<Category>> found = read_back(cells);
  if (!found) return {.hash = best, .buckets = commonest(under(best), most)};
  std::ranges::sort(*found, {}, [&](const Category& each) { return std::pair(cell_of(each.value, best), each.value); });
  std::vector<int64_t> counts(found->size());
  std::ranges::transform(*found, counts.begin(), &Category::count);
  std::vector<int64_t> values = commonest(counts, most);
  for (int64_t& value : values) value = (*found)[value].value;
  return {.hash = InputFit::Categories::kWholeValue, .buckets = std::move(values)};
}

std::vector<int64_t> commonest(std::span<const int64_t> counts, int64_t most) {
  std::vector<int64_t> buckets;
  for (int64_t bucket = 0; bucket < std::ssize(counts); ++bucket) {
    if (counts[bucket] >= 2) buckets.push_back(bucket);
  }
  std::ranges::stable_sort(buckets, std::greater{}, [&](int64_t bucket) { return counts[bucket]; });
  buckets.resize(std::min(most, std::ssize(buckets)));
  return buckets;
}

}  // namespace medley
