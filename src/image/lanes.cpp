#include "image/lanes.h"

#include "image/image.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/lanes.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace medley::lanes::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;

constexpr int64_t kLanes = hn::MaxLanes(Tag());

HWY_INLINE Vector all(float value) { return hn::Set(Tag(), value); }

// `left` is how many values remain, which may be less than a vector.
HWY_INLINE Vector load(const float* from, int64_t left) {
  return left >= kLanes ? hn::LoadU(Tag(), from) : hn::LoadN(Tag(), from, left);
}

HWY_INLINE void store(Vector value, float* to, int64_t left) {
  if (left >= kLanes) return hn::StoreU(value, Tag(), to);
  hn::StoreN(value, Tag(), to, left);
}

void blend(float* x, float a, const float* y, float b, float offset, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector rest = hn::MulAdd(all(b), load(y + i, count - i), all(offset));
    store(hn::MulAdd(all(a), load(x + i, count - i), rest), x + i, count - i);
  }
}

void clip(float* values, int64_t count, bool round) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector held = hn::Clamp(load(values + i, count - i), all(0), all(kWhite));
    store(round ? hn::Round(held) : held, values + i, count - i);
  }
}

void mix_rows(const float* from, int64_t width, std::span<const Tap> taps, float* to) {
  for (int64_t x = 0; x < width; x += kLanes) {
    Vector sum = all(0);
    for (const auto& [source, weight] : taps) {
      sum = hn::MulAdd(all(weight), load(from + source * width + x, width - x), sum);
    }
    store(sum, to + x, width - x);
  }
}

struct Plane {
  const float* values;
  float height;
  float width;

  // The pixels at whole coordinates, or the nearest ones inside. A plane has under 2²⁴, so floats count them exactly.
  HWY_INLINE Vector at(Vector y, Vector x) const {
    const Vector row = hn::Clamp(y, all(0), all(height - 1));
    const Vector place = hn::MulAdd(row, all(width), hn::Clamp(x, all(0), all(width - 1)));
    return hn::GatherIndex(Tag(), values, hn::ConvertTo(hn::RebindToSigned<Tag>(), place));
  }

  HWY_INLINE static Vector lerp(Vector a, Vector b, Vector share) { return hn::MulAdd(hn::Sub(b, a), share, a); }

  HWY_INLINE Vector between(Vector y, Vector x) const {
    const Vector top = hn::Floor(y);
    const Vector left = hn::Floor(x);
    const Vector bottom = hn::Add(top, all(1));
    const Vector right = hn::Add(left, all(1));
    return lerp(lerp(at(top, left), at(top, right), hn::Sub(x, left)),
                lerp(at(bottom, left), at(bottom, right), hn::Sub(x, left)), hn::Sub(y, top));
  }
};

void warp(const float* from, int64_t height, int64_t width, const Affine& map, bool bilinear, float* to) {
  const Plane plane{from, static_cast<float>(height), static_cast<float>(width)};
  for (int64_t row = 0; row < height; ++row) {
    const float centre = static_cast<float>(row) + 0.5F;
    for (int64_t column = 0; column < width; column += kLanes) {
      const Vector centres = hn::Iota(Tag(), static_cast<float>(column) + 0.5F);
      const Vector x = hn::MulAdd(all(map[0]), centres, all(map[1] * centre + map[2]));
      const Vector y = hn::MulAdd(all(map[3]), centres, all(map[4] * centre + map[5]));
      const auto inside =
          hn::And(hn::Ge(hn::Min(x, y), all(0)), hn::And(hn::Lt(x, all(plane.width)), hn::Lt(y, all(plane.height))));
      const Vector value = bilinear ? hn::Floor(plane.between(hn::Sub(y, all(0.5F)), hn::Sub(x, all(0.5F))))
                                    : plane.at(hn::Floor(y), hn::Floor(x));
      store(hn::IfThenElseZero(inside, value), to + row * width + column, width - column);
    }
  }
}

// Hue is measured in sixths of the circle, from red.
void turn_hue(float* planes, int64_t area, float turns) {
  for (int64_t i = 0; i < area; i += kLanes) {
    const Vector red = load(planes + i, area - i);
    const Vector green = load(planes + area + i, area - i);
    const Vector blue = load(planes + 2 * area + i, area - i);
    const Vector top = hn::Max(red, hn::Max(green, blue));
    const Vector chroma = hn::Sub(top, hn::Min(red, hn::Min(green, blue)));
    const Vector unit = hn::Div(all(1), hn::Max(chroma, all(1e-6F)));
    Vector hue = hn::MulAdd(hn::Sub(red, green), unit, all(4));
    hue = hn::IfThenElse(hn::Eq(top, green), hn::MulAdd(hn::Sub(blue, red), unit, all(2)), hue);
    hue = hn::IfThenElse(hn::Eq(top, red), hn::Mul(hn::Sub(green, blue), unit), hue);
    for (int64_t c = 0; c < 3; ++c) {
      Vector angle = hn::Add(hue, all(6 * turns + static_cast<float>(5 - 2 * c)));
      angle = hn::NegMulAdd(all(6), hn::Floor(hn::Div(angle, all(6))), angle);
      const Vector lack = hn::Clamp(hn::Min(angle, hn::Sub(all(4), angle)), all(0), all(1));
      store(hn::NegMulAdd(chroma, lack, top), planes + c * area + i, area - i);
    }
  }
}

}  // namespace
}  // namespace medley::lanes::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace medley::lanes {

HWY_EXPORT(blend);
HWY_EXPORT(clip);
HWY_EXPORT(mix_rows);
HWY_EXPORT(warp);
HWY_EXPORT(turn_hue);

void blend(float* x, float a, const float* y, float b, float offset, int64_t count) {
  HWY_DYNAMIC_DISPATCH(blend)(x, a, y, b, offset, count);
}

void clip(float* values, int64_t count, bool round) { HWY_DYNAMIC_DISPATCH(clip)(values, count, round); }

void mix_rows(const float* from, int64_t width, std::span<const Tap> taps, float* to) {
  HWY_DYNAMIC_DISPATCH(mix_rows)(from, width, taps, to);
}

void warp(const float* from, int64_t height, int64_t width, const Affine& map, bool bilinear, float* to) {
  HWY_DYNAMIC_DISPATCH(warp)(from, height, width, map, bilinear, to);
}

void turn_hue(float* planes, int64_t area, float turns) { HWY_DYNAMIC_DISPATCH(turn_hue)(planes, area, turns); }

}  // namespace medley::lanes
#endif
