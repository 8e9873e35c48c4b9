// The coordinates in which Commons clips gradients under noise. A few directions hold most of the features' variance,
// and would use up a row's whole length, so they are shortened.
#pragma once

#include "methods/commons/problem.h"

namespace medley::commons {

/// x = A·(features − centre) / radius, where A multiplies each of some orthonormal directions by its scale.
struct Coordinates {
  Tensor centre;      ///< [width]
  Tensor directions;  ///< [count, width]
  Tensor scales;      ///< [count]
  Tensor radius;
  Tensor constant;  ///< The input that a head's bias belongs to.

  static constexpr double kLeastScale = 0.01;

  static int64_t count_for(const Setup& setup);
  static Schema schema(const Setup& setup);
  /// A first guess, which follows from no site's rows. The directions of images are those of synthetic pictures.
  static Coordinates guessed(const Setup& setup);
  static Coordinates from(const Tensors& fields);
  Tensors fields() const;
  /// Throws RunError if they are not as described here, since rounding could then break a row's bound.
  void require_sound() const;

  /// A·rows / radius, in the rows' precision.
  Tensor apply(const Tensor& rows) const;
  /// Moves the centre by a vector that is given in these coordinates.
  void move(const Tensor& by);
  /// Shortens the directions whose share of the variance is above `floor`, given the second moments [count, count] of
  /// unit vectors along them. Returns the largest share that is left.
  double flatten(const Tensor& moments, double floor);
};

}  // namespace medley::commons
