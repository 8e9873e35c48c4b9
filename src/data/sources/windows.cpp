#include "data/sources/windows.h"

#include <cmath>
#include <limits>
#include <map>

namespace medley {
namespace {

constexpr int64_t kPairsTried = 200;
constexpr int64_t kLeastSharedValues = 4;

// Whether a window goes on where the one before it was `step` readings in. Flat stretches agree by chance.
template <class T>
bool continues(const Array& windows, int64_t row, int64_t step, bool must_vary) {
  const int64_t channels = windows.shape()[1];
  const int64_t time = windows.shape()[3];
  const std::span<const T> values = windows.values<T>();
  bool varies = !must_vary;
  for (int64_t c = 0; c < channels; ++c) {
    const auto tail = values.subspan(((row - 1) * channels + c) * time + step, time - step);
    const auto head = values.subspan((row * channels + c) * time, time - step);
    if (!std::ranges::equal(std::as_bytes(tail), std::as_bytes(head))) return false;
    varies = varies || std::ranges::adjacent_find(head, std::not_equal_to{}) != head.end();
  }
  return varies;
}

bool continues(const Array& windows, int64_t row, int64_t step, bool must_vary) {
  return windows.dtype() == DType::kFloat32 ? continues<float>(windows, row, step, must_vary)
                                            : continues<double>(windows, row, step, must_vary);
}

bool needs_float64(const Array& windows) {
  constexpr double kMostOffset = 4096;  // as a multiple of the range, of which float32 then keeps 12 bits
  const int64_t channels = windows.shape()[1];
  const int64_t time = windows.shape()[3];
  Numbers low(channels, std::numeric_limits<double>::infinity());
  Numbers high(channels, -std::numeric_limits<double>::infinity());
  for (int64_t run = 0; run < windows.count() / time; ++run) {
    for (const double value : windows.values<double>().subspan(run * time, time)) {
      low[run % channels] = std::min(low[run % channels], value);
      high[run % channels] = std::max(high[run % channels], value);
    }
  }
  for (int64_t c = 0; c < channels; ++c) {
    if (std::max(-low[c], high[c]) > std::numeric_limits<float>::max()) return true;
    if (high[c] > low[c] && std::abs(high[c]) > kMostOffset * (high[c] - low[c])) return true;
  }
  return false;
}

// The step that at least a tenth of some evenly spaced pairs show, or 0.
int64_t step_of(const Array& windows) {
  const int64_t rows = windows.shape()[0];
  const int64_t time = windows.shape()[3];
  std::map<int64_t, int64_t> votes;
  int64_t tried = 0;
  for (int64_t row = 1; row < rows; row += (rows / kPairsTried) | 1, ++tried) {
    for (int64_t step = 1; step < time && (time - step) * windows.shape()[1] >= kLeastSharedValues; ++step) {
      if (!continues(windows, row, step, true)) continue;
      ++votes[step];
      break;
    }
  }
  const auto best = std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; });
  return best != votes.end() && 10 * best->second >= tried ? best->first : 0;
}

}  // namespace

Array narrowed(const Array& windows, const Reading& reading) {
  if (reading.rules > 1 && needs_float64(windows)) return windows;
  Array narrow(DType::kFloat32, windows.shape());
  std::ranges::transform(windows.values<double>(), narrow.values<float>().begin(),
                         [](double value) { return static_cast<float>(value); });
  return narrow;
}

std::vector<int64_t> overlaps_in(const Array& windows) {
  const int64_t step = step_of(windows);
  if (step == 0) return {};
  const int64_t most = (windows.shape()[3] - 1) / step;
  std::vector<int64_t> overlaps(windows.shape()[0]);
  for (int64_t row = 1; row < std::ssize(overlaps); ++row) {
    if (continues(windows, row, step, false)) overlaps[row] = std::min(overlaps[row - 1] + 1, most);
  }
  return overlaps;
}

}  // namespace medley
