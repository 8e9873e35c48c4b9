#include "kernels/product.h"

#include <array>

// Here alone is it worth compiling for the AVX-512 that multiplies bfloat16.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (MEDLEY_UNUSED_TARGETS & ~HWY_AVX3_ZEN4)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace medley::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kRightInLevel2 = 49'152;  // values
constexpr size_t kTermsInLevel1 = kPanel > 16 ? 128 : 256;

template <int kRows, int kVectors, bool kPairs>
HWY_NOINLINE void row_tile(const RowProduct& p, const Row* rows, int64_t column, bool add) {
  if (rows + 2 * int64_t{kRows} <= p.rows.data() + p.rows.size()) {  // The result seldom goes where the caches reach.
    for (int r = kRows; r < 2 * kRows; ++r) {
      for (int64_t j = 0; j < kVectors * kLanes; j += kLine) __builtin_prefetch(p.out + rows[r].out + column + j, 1);
    }
  }
  constexpr int kShift = kPairs ? 1 : 0;
  const float* lefts[kRows];
  for (int r = 0; r < kRows; ++r) lefts[r] = p.left + (rows[r].left >> kShift);
  const float* panel = p.right + column / kPanel * (p.panel_size >> kShift);
  Tile<kRows, kVectors, kPairs> tile;
  for (const Run& run : p.runs) {
    const float* right = panel + (run.right >> kShift) * kPanel;
    const int64_t end = (run.left + run.length) >> kShift;
    for (int64_t k = run.left >> kShift; k < end; ++k, right += kPanel) {
      tile.add([&](int r) { return lefts[r][k]; }, [&](int64_t j) HWY_ATTR { return hn::LoadU(Tag(), right + j); });
    }
  }
  float* out = p.out + column;
  const int64_t columns = p.columns - column;
  if (!add && columns >= kVectors * kLanes) {
    return tile.for_each([&](int r, int64_t j, Vector sum) HWY_ATTR { hn::StoreU(sum, Tag(), out + rows[r].out + j); });
  }
  tile.for_each([&](int r, int64_t j, Vector sum) HWY_ATTR {
    float* to = out + rows[r].out + j;
    const int64_t left = j + kLanes < kVectors * kLanes ? kLanes : columns - j;
    store_up_to(add ? hn::Add(sum, load_up_to(to, left)) : sum, to, left);
  });
}

template <bool kPairs>
void multiply_block(const RowProduct& p, bool add) {
  for_each_tile(std::ssize(p.rows), [&]<int kRows>(int64_t first) HWY_ATTR {
    for (int64_t column = 0; column < p.columns; column += kPanel) {
      with_count<kTileVectors>(hwy::DivCeil(p.columns - column, kLanes), [&]<int kVectors>() HWY_ATTR {
        row_tile<kRows, kVectors, kPairs>(p, &p.rows[first], column, add);
      });
    }
  });
}

// The sum is taken in blocks, whose part of the right factor stays in the cache while all the rows pass by.
void multiply_rows(const RowProduct& product) {
  const int64_t most = std::max<int64_t>(kRightInLevel2 / hwy::RoundUpTo(product.columns, kPanel) / 16, 4) * 16;
  std::array<Run, 64> runs;
  size_t count = 0;
  int64_t length = 0;
  bool add = false;
  const auto finish_block = [&]() HWY_ATTR {
    RowProduct block = product;
    block.runs = {runs.data(), count};
    product.pairs ? multiply_block<true>(block, add) : multiply_block<false>(block, add);
    add = true;
    count = 0;
    length = 0;
  };
  for (Run run : product.runs) {
    while (run.length > 0) {
      if (length == most || count == runs.size()) finish_block();
      const int64_t taken = std::min(run.length, most - length);
      runs[count++] = {run.left, run.right, taken};
      length += taken;
      run = {run.left + taken, run.right + taken, run.length - taken};
    }
  }
  finish_block();
}

template <int kRows, int kVectors, bool kPairs>
HWY_NOINLINE void column_tile(const ColumnProduct& p, std::span<const Term> terms, int64_t first, bool add) {
  const float* lefts = p.left + first;
  float* out = p.out + first * kPanel;
  for (int64_t at = 0; at < kRows * kPanel; at += kLine) __builtin_prefetch(out + at, 1);
  Tile<kRows, kVectors, kPairs> tile;
  for (const Term& term : terms) {
    const float* left = lefts + term.left;
    const float* right = p.right + term.right * p.right_stride;
    tile.add([&](int r) { return left[r]; }, [&](int64_t j) HWY_ATTR { return hn::LoadU(Tag(), right + j); });
  }
  const Vector scale = hn::Set(Tag(), p.scale);
  tile.for_each([&](int r, int64_t j, Vector sum) HWY_ATTR {
    float* to = out + r * kPanel + j;
    hn::StoreU(add ? hn::MulAdd(sum, scale, hn::LoadU(Tag(), to)) : hn::Mul(sum, scale), Tag(), to);
  });
}

void multiply_columns(const ColumnProduct& p) {
  const size_t blocks = hwy::DivCeil(p.terms.size(), kTermsInLevel1);
  for (size_t block = 0; block < blocks; ++block) {
    const size_t from = block * p.terms.size() / blocks;
    const std::span terms = p.terms.subspan(from, (block + 1) * p.terms.size() / blocks - from);
    const bool add = block > 0 || !p.fresh;
    with_count<kTileVectors>(hwy::DivCeil(p.columns, kLanes), [&]<int kVectors>() HWY_ATTR {
      for_each_tile(p.rows, [&]<int kRows>(int64_t first) HWY_ATTR {
        p.pairs ? column_tile<kRows, kVectors, true>(p, terms, first, add)
                : column_tile<kRows, kVectors, false>(p, terms, first, add);
      });
    });
  }
}

HWY_INLINE Vector paired(Vector first, Vector second) {
  const hn::Repartition<hwy::bfloat16_t, Tag> halves;
  const auto low = hn::DemoteTo(hn::Half<decltype(halves)>(), first);
  const auto high = hn::DemoteTo(hn::Half<decltype(halves)>(), second);
  const hn::RebindToUnsigned<Tag> words;
  const hn::Rebind<uint16_t, Tag> bits;
  return hn::BitCast(Tag(), hn::Or(hn::PromoteTo(words, hn::BitCast(bits, low)),
                                   hn::ShiftLeft<16>(hn::PromoteTo(words, hn::BitCast(bits, high)))));
}

void pair_up(const float* first, const float* second, float* to, int64_t count) {
  for (int64_t at = 0; at < count; at += kLanes) {
    const Vector other = second != nullptr ? load_up_to(second + at, count - at) : hn::Zero(Tag());
    store_up_to(paired(load_up_to(first + at, count - at), other), to + at, count - at);
  }
}

void pair_neighbours(const float* from, float* to, int64_t count) {
  const hn::Repartition<hwy::bfloat16_t, Tag> halves;
  for (int64_t at = 0; at < count; at += 2 * kLanes) {
    const auto both = hn::OrderedDemote2To(halves, load_up_to(from + at, count - at),
                                           load_up_to(from + at + kLanes, count - at - kLanes));
    store_up_to(hn::BitCast(Tag(), both), to + at / 2, (count - at) / 2);
  }
}

void pair_rows(const float* from, float* to, int64_t count) {
  for (int64_t at = 0; at < count; at += 2 * kPanel) pair_up(from + at, from + at + kPanel, to + at / 2, kPanel);
}

int64_t panel_width() { return kPanel; }

}  // namespace
}  // namespace medley::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace medley::kernels {

HWY_EXPORT(multiply_rows);
HWY_EXPORT(multiply_columns);
HWY_EXPORT(pair_up);
HWY_EXPORT(pair_neighbours);
HWY_EXPORT(pair_rows);
HWY_EXPORT(panel_width);

int64_t panel_width() { return HWY_DYNAMIC_DISPATCH(panel_width)(); }

void multiply(const RowProduct& product) { HWY_DYNAMIC_DISPATCH(multiply_rows)(product); }

void multiply(const ColumnProduct& product) { HWY_DYNAMIC_DISPATCH(multiply_columns)(product); }

void pair_up(const float* first, const float* second, float* to, int64_t count) {
  HWY_DYNAMIC_DISPATCH(pair_up)(first, second, to, count);
}

void pair_neighbours(const float* from, float* to, int64_t count) {
  HWY_DYNAMIC_DISPATCH(pair_neighbours)(from, to, count);
}

void pair_rows(const float* from, float* to, int64_t count) { HWY_DYNAMIC_DISPATCH(pair_rows)(from, to, count); }

}  // namespace medley::kernels
#endif
