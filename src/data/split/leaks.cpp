#include "data/split/leaks.h"

#include <bit>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "core/text.h"
#include "core/threads/run_context.h"
#include "data/reading.h"

namespace medley {
namespace {

constexpr std::string_view kLeak = "likely leak: ";

// A sample and its targets. Two patients with the same columns but different times or amounts are no copies.
using RowBytes = std::pair<std::string_view, std::string_view>;

struct HashOfRow {
  size_t operator()(const RowBytes& row) const {
    return std::hash<std::string_view>()(row.first) ^ std::hash<std::string_view>()(row.second);
  }
};

RowBytes bytes_of(const Dataset& data, int64_t row) {
  const auto part_of_row = [&](const Array& array) {
    const size_t width = array.bytes().size() / data.size();
    return std::string_view(reinterpret_cast<const char*>(array.bytes().data()) + row * width, width);
  };
  return {part_of_row(data.samples), part_of_row(data.targets)};
}

// The share of the pairs of every `step`th row whose keys are equal.
template <class Key>
double share_of_equal_pairs(int64_t size, int64_t step, const Key& key_of) {
  std::unordered_map<uint64_t, double> counts;
  double rows = 0;
  double pairs = 0;
  for (int64_t row = 0; row < size; row += step, ++rows) pairs += counts[key_of(row)]++;
  return pairs / (rows * (rows - 1) / 2);
}

// The chance that two rows of a table are identical without being copies. The product of the columns' chances is too
// small where columns go together, so it is also judged by the pairs that differ in the most varied column alone.
double chance_of_match(const Dataset& data) {
  constexpr int64_t kMostLookedAt = 5000;
  if (data.modality != Modality::kTable || data.samples.dtype() != DType::kFloat64) return 0;
  const int64_t width = data.sample_shape()[0];
  const std::span<const double> values = data.samples.values<double>();
  Numbers chances(width);
  for (int64_t column = 0; column < width; ++column) {
    chances[column] = share_of_equal_pairs(data.size(), data.size() / kMostLookedAt + 1, [&](int64_t row) {
      return std::bit_cast<uint64_t>(values[row * width + column]);
    });
  }
  const int64_t varied = std::ranges::min_element(chances) - chances.begin();
  if (chances[varied] == 1) return 1;
  const double all_equal = share_of_equal_pairs(
      data.size(), 1, [&](int64_t row) { return std::hash<std::string_view>()(bytes_of(data, row).first); });
  const double others_equal = share_of_equal_pairs(data.size(), 1, [&](int64_t row) {
    std::string others(bytes_of(data, row).first);
    return std::hash<std::string>()(others.erase(varied * sizeof(double), sizeof(double)));
  });
  const double near_misses = others_equal - all_equal;
  return std::max(std::accumulate(chances.begin(), chances.end(), 1.0, std::multiplies()),
                  near_misses * chances[varied] / (1 - chances[varied]));
}

}  // namespace

std::string likely_leak(std::string_view text) { return std::string(kLeak) += text; }

Names leaks_among(const Names& warnings) {
  Names leaks;
  std::ranges::copy_if(warnings, std::back_inserter(leaks),
                       [](const std::string& text) { return text.starts_with(kLeak); });
  return leaks;
}

void check_duplicates(const Corpus& corpus, Split& split, bool drop, Names& warnings) {
  // The benchmarks are scored as everybody scores them.
  if (!corpus.preparation || (!corpus.preparation->places && !drop)) return;
  const Dataset& data = *corpus.data;
  Rows held = split.common_test;
  std::ranges::copy(split.common_validation, std::back_inserter(held));
  for (const Share& share : split.shares) {
    for (const Rows* rows : {&share.validation, &share.test}) std::ranges::copy(*rows, std::back_inserter(held));
  }
  std::ranges::sort(held);
  held.erase(std::ranges::unique(held).begin(), held.end());
  struct Copies {
    int64_t held = 0;
    int64_t first = 0;
  };
  std::unordered_map<RowBytes, Copies, HashOfRow> copies(held.size());
  for (const int64_t row : held) ++copies.try_emplace(bytes_of(data, row), 0, row).first->second.held;

  int64_t trained = 0;
  int64_t known = 0;
  std::string pair;
  for (Share& share : split.shares) {
    check_stop();
    trained += std::ssize(share.train);
    std::erase_if(share.train, [&](int64_t row) {
      const auto found = copies.find(bytes_of(data, row));
      if (found == copies.end()) return false;
      if (known == 0)
        pair = corpus.preparation->place_of(found->second.first) + " and " + corpus.preparation->place_of(row);
      known += drop ? 1 : std::exchange(found->second.held, 0);
      return drop;
    });
  }
  if (known == 0) return;
  if (drop) {
    warnings.push_back(
        fmt::format("split.drop_duplicates leaves out {} training samples, which are identical to "
                    "held-out ones, such as {}",
                    with_commas(known), pair));
    return;
  }
  const double expected =
      -std::expm1(-static_cast<double>(trained) * chance_of_match(data)) * static_cast<double>(held.size());
  if (static_cast<double>(known) <= 2 * expected + 3 * std::sqrt(expected)) return;
  const std::string text = fmt::format(
      "{} of the {} held-out samples are identical to training samples, such as {}. split.drop_duplicates = true would "
      "leave those out of training",
      with_commas(known), with_commas(std::ssize(held)), pair);
  warnings.push_back(100 * known >= std::ssize(held) ? likely_leak(text) : text);
}

}  // namespace medley
