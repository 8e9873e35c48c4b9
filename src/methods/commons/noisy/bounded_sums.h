// The sums of Commons under noise. Each row adds a vector of length at most 1, times its share of its patient.
#pragma once

#include "methods/commons/noisy/coordinates.h"

namespace medley::commons {

/// Sends the coordinates that the later steps work in. It has no upload.
inline constexpr const char* kCoordinates = "coordinates";
/// "patients", and "targets": the sum of their labels or their number to predict.
inline constexpr const char* kTargets = "targets";
/// "offset": the sum of x, shortened to kLongestOffset. "length": that of the logarithm of its length.
inline constexpr const char* kCentre = "centre";
/// "moments" of the unit vectors along the directions.
inline constexpr const char* kSpread = "spread";
/// Takes a "head" for centred features, and gives the "gradient" of its loss in the coordinates.
inline constexpr const char* kGradient = "gradient";
/// Takes the same, and gives the Brier "losses" had its scores been multiplied by each of sharpenings().
inline constexpr const char* kCalibrate = "calibrate";

/// What a row's parts are multiplied by, so that their lengths come to 1.
inline constexpr double kOfPatients = 0.6;
inline constexpr double kOfTargets = 0.8;
inline constexpr double kOfOffset = 0.9;
inline constexpr double kOfLength = 0.43;
inline constexpr double kLongestOffset = 1.5;
inline constexpr double kLongestLogarithm = 2;

struct NoisyProblem {
  TaskKind task = TaskKind::kClassification;
  int64_t outputs = 0;
  int64_t width = 0;
  bool table = false;
  Names order;  ///< Of the bounded steps.

  static NoisyProblem of(const Setup& setup);

  /// The greatest length of a row's targets.
  double longest_targets() const;
  /// The length to which a row's gradient is shortened.
  double clip() const;
  std::vector<Step> steps(const Setup& setup) const;
};

Tensor sharpenings();

/// A site's training rows, in given coordinates.
class BoundedSums {
 public:
  /// `lengths` has each row's length in the coordinates. If it is undefined, it is filled in when first needed.
  BoundedSums(const Setup& setup, const View& data, const Coordinates& coordinates, Tensor& lengths);

  Message answer(const std::string& step, const Message& down) const;

 private:
  /// Visits centred features, and the first of their rows.
  void for_each(const std::function<void(const Tensor& centred, int64_t first)>& visit) const;
  Message centre_sums() const;
  Message spread_sums() const;
  Message gradient_sums(const Tensor& head) const;
  Message calibration_sums(const Tensor& head) const;

  NoisyProblem problem_;
  const FeatureMap& map_;
  const View& data_;
  const Coordinates& coordinates_;
  Tensor& lengths_;
  Tensor weights_;  // [rows]
  Tensor targets_;  // [rows, outputs]
};

}  // namespace medley::commons
