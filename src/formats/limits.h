#pragma once

#include <cstdint>

#include "medley/errors.h"

namespace medley {

/// Limits on a data set. Readers hold a file's claims to them before they allocate.
inline constexpr int64_t kMaxDataBytes = int64_t{16} << 30U;
inline constexpr int64_t kMaxSampleValues = int64_t{1} << 22U;
inline constexpr int64_t kMaxRows = 100'000'000;
inline constexpr int64_t kMaxClasses = 10'000;
inline constexpr int64_t kMaxClients = 100'000;
inline constexpr int64_t kMaxSubgroups = 64;

/// Input that is past one of these limits, as it would still be with more of it.
class PastLimit : public InputError {
 public:
  using InputError::InputError;
};

}  // namespace medley
