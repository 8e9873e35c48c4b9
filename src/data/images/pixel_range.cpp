#include "data/images/pixel_range.h"

#include <fmt/format.h>

#include "core/text.h"

namespace medley {
namespace {

// Whether most of some evenly spaced images have all but a few of their pixels within a few levels.
bool are_flat(const Array& images) {
  constexpr int64_t kMostRowsLookedAt = 100;
  constexpr int kFewLevels = 4;
  const int64_t rows = images.shape()[0];
  const int64_t size = images.count() / rows;
  int64_t balance = 0;
  for (int64_t row = 0; row < rows; row += rows / kMostRowsLookedAt + 1) {
    const auto pixels = images.values<uint8_t>().subspan(row * size, size);
    std::vector<uint8_t> sorted(pixels.begin(), pixels.end());
    std::ranges::sort(sorted);
    balance += sorted[size - 1 - size / 100] - sorted[size / 100] < kFewLevels ? 1 : -1;
  }
  return balance > 0;
}

}  // namespace

PixelRange round_range(const PixelRange& values) {
  constexpr int64_t kWidest = 65'536;
  for (int64_t width = 256;; width *= 2) {
    const int64_t step = width / 4;
    int64_t low = values.low & ~(step - 1);
    if (low > 0 && low <= step) low = 0;
    low = std::min(low, kWidest - width);
    if (values.high < low + width) return {low, low + width - 1};
  }
}

void tell_of_range(const PixelRange& range, int64_t clipped, RawSamples& records) {
  const std::string ends = fmt::format("data.pixel_range = [{}, {}]", range.low, range.high);
  if (clipped > 0) {
    records.warn(fmt::format("{} of the images have values outside {}, which become plain black or white",
                             with_commas(clipped), ends));
  }
  if (are_flat(records.data.samples))
    return records.warn(fmt::format("most images are nearly of one grey under {}. Set a narrower range", ends));
  records.note(fmt::format("values of 16 bits are brought to 256 levels under {}", ends));
}

}  // namespace medley
