// The random views of an image that training sees. docs/rahfl.md shows them.
#pragma once

#include "image/filters.h"
#include "medley/random.h"

namespace medley {

/// Moved by up to 4 pixels each way, and flipped half of the time.
Image shifted_view(const Image& image, Border border, Stream& stream);

/// RAHFL's view of a public image: shifted over black, and turned by up to 15°.
Image public_view(const Image& image, Stream& stream);

/// RAHFL's simple view: a resized crop, colour jitter, grey, blur and a flip.
Image simple_view(const Image& image, Stream& stream);

/// AugMix (Hendrycks et al., ICLR 2020) at severity 3: (1 − share)·image + share·(a random mix of three chains of
/// operations). `image` has whole values.
Image augmix(const Image& image, double share, Stream& stream);
/// The same with a uniform share, which is RAHFL's complex view.
Image augmix(const Image& image, Stream& stream);

}  // namespace medley
