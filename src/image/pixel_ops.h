// The operations of AugMix and of colour jitter, each as Pillow does it.
#pragma once

#include "image/image.h"
#include "image/lanes.h"

namespace medley {

// These take and give whole values, and treat each channel alone.
Image autocontrast(Image image);
Image equalize(Image image);
/// Keeps the top `bits` bits.
Image posterize(Image image, int bits);
/// Inverts the values from `threshold` up.
Image solarize(Image image, int threshold);
/// An affine transform that fills with black.
Image warped(const Image& image, const lanes::Affine& map, bool bilinear = true);
/// Anticlockwise about the centre.
Image rotated(const Image& image, double degrees, bool bilinear = true);

// With a factor of 1 these change nothing, and with 0 they give black, the mean grey, and the grey image.
Image with_brightness(Image image, float factor);
Image with_contrast(Image image, float factor);
Image with_saturation(Image image, float factor);
/// A grey image is left as it is.
Image with_hue_turned(Image image, float turns);

}  // namespace medley
