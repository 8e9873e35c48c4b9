// The one source of random numbers, which makes a run repeatable.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

namespace medley {

/// The party number of the server. Clients count from 0.
inline constexpr int kServer = -1;

/// Random numbers that depend on where they are used and on nothing else: not on what was drawn before, the thread, or
/// the standard library. A stream is a value; copying it repeats its draws.
class Stream {
 public:
  Stream(int64_t seed, int party, int round, std::string_view purpose);

  /// An independent stream for a part of this one's purpose. This one does not advance.
  Stream fork(std::string_view purpose) const;
  Stream fork(int64_t number) const;

  uint64_t bits();
  /// A whole number in [0, bound), without bias. `bound` must be positive.
  int64_t below(int64_t bound);
  /// U[0, 1).
  double uniform();
  /// U[low, high).
  double uniform(double low, double high) { return low + (high - low) * uniform(); }
  /// N(0, 1).
  double normal();
  /// Exp(1).
  double exponential();
  /// A draw from the symmetric Dirichlet distribution over `size` shares. Sound for any alpha above 0.
  std::vector<double> dirichlet(double alpha, size_t size);

  template <class T>
  void shuffle(std::vector<T>& items) {
    for (auto left = std::ssize(items); left > 1; --left) std::swap(items[left - 1], items[below(left)]);
  }
  /// 0 … size − 1 in random order.
  std::vector<int64_t> permutation(int64_t size);

 private:
  explicit Stream(uint64_t key);
  double log_gamma_draw(double shape);

  uint64_t key_;
  std::array<uint64_t, 4> state_{};
};

}  // namespace medley
