#pragma once

namespace medley {

/// A floating-point number with 113 significant bits.
#ifdef __SIZEOF_FLOAT128__
using Quad = __float128;
#else
using Quad = long double;  // as on 64-bit ARM
#endif

}  // namespace medley
