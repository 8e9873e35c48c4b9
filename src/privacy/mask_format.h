// What the two sides of secure aggregation must agree on.
#pragma once

#include <algorithm>
#include <cstring>
#include <span>
#include <vector>

#include "medley/errors.h"
#include "model/tensor.h"
#include "privacy/fixed_point.h"
#include "privacy/sharing.h"

namespace medley::privacy::masking {

// The endings of the steps' names.
inline constexpr const char* kKeysStep = "/keys";
inline constexpr const char* kSharesStep = "/shares";
inline constexpr const char* kUnmaskStep = "/unmask";

inline constexpr const char* kMasked = "masked/";
inline constexpr const char* kKeys = "masking/keys";
inline constexpr const char* kPeers = "masking/peers";
inline constexpr const char* kBoxes = "masking/boxes";
inline constexpr const char* kShares = "masking/shares";
/// For each architecture that is summed, the weight of the uploads in its fields.
inline constexpr const char* kByArchitecture = "masking/architectures";

using Key = std::array<uint8_t, 32>;

struct PublicKeys {
  Key for_boxes;  ///< X25519
  Key for_masks;  ///< ristretto255
  Key own_mask;   ///< The hash of the seed of the client's own mask.
};

/// What one client holds of another's secrets.
struct SecretShares {
  int64_t dealer;
  int64_t holder;
  Scalar for_masks;
  Scalar own_mask;
};

/// A SecretShares on its way through the server.
struct Box {
  std::array<uint8_t, 24> nonce;
  std::array<uint8_t, 16 + sizeof(SecretShares)> sealed;
};

/// uint8 [rows, bytes of one].
template <class Row>
Tensor pack(const std::vector<Row>& rows) {
  const Array array(DType::kUint8, {std::ssize(rows), sizeof(Row)});
  std::ranges::copy(std::as_bytes(std::span(rows)), array.bytes().begin());
  return to_tensor(array);
}

template <class Row>
std::vector<Row> unpack(const Tensor& tensor) {
  const Array array = to_array(tensor);
  std::vector<Row> rows(array.bytes().size() / sizeof(Row));
  std::ranges::copy(array.bytes().first(rows.size() * sizeof(Row)), std::as_writable_bytes(std::span(rows)).begin());
  return rows;
}

/// So many must stay, of `began`. With more than half, the server cannot get both of one client's secrets.
inline int64_t needed(int64_t threshold, size_t began) {
  return std::max(threshold, static_cast<int64_t>(began / 2 + 1));
}

Key public_key_of(const Scalar& for_masks);
Key hash_of(const Scalar& own_mask);

/// Adds or subtracts the mask that a seed expands to.
void apply_own_mask(FixedPointVector& values, const Scalar& seed, bool add);
/// The same for the mask of a pair, from either one's secret and the other's key. Throws RunError if that is no key.
void apply_pair_mask(FixedPointVector& values, const Scalar& secret, const Key& other, bool add);

}  // namespace medley::privacy::masking
