// The fifteen corruptions of CIFAR-10-C (Hendrycks and Dietterich, ICLR 2019), for grey and colour images of any size.
#pragma once

#include <string>
#include <vector>

#include "image/image.h"
#include "medley/random.h"

namespace medley {

inline constexpr int kMaxSeverity = 5;

/// "gaussian_noise" and so on.
const std::vector<std::string>& corruption_names();

/// An image with whole values after the corruption of this name, at a severity from 1 to 5. The result is clipped and
/// not yet rounded.
Image corrupted(const Image& image, const std::string& name, int severity, Stream& stream);

}  // namespace medley
