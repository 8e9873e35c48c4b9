// Secure aggregation by pairwise masks (Bonawitz et al., CCS 2017), in its form for a server that follows the protocol.
// A summed step becomes four: clients publish keys, deal out shares of their secrets, upload under masks, and reveal
// the shares with which the server takes the masks off the sum.
#pragma once

#include <optional>

#include "methods/internals.h"
#include "privacy/entropy.h"

namespace medley::privacy {

/// Values are summed as whole multiples of 2⁻²⁴, rounded towards 0.
inline constexpr double kFixedPointUnit = 0x1p-24;

/// The steps that stand for `step`, whose upload has these fields of fixed shapes. One of them has its name.
std::vector<Step> masked_steps(const Step& step, const Schema& fields, int clients);

/// The step that one of those stands for.
std::string step_behind(const std::string& masked_step);

/// The server's part. Returns the float64 sums with the number of their senders. If fewer than `threshold` clients, or
/// no more than half of those that began, stay to the end, it warns and the sum is empty.
Sums masked_sum(Round& round, const std::string& step, const Schema& fields, const Cohort& cohort, const Down& down,
                int64_t threshold);

/// A client's part. It answers each step once and in order, and otherwise abstains and forgets its secrets.
class Masker {
 public:
  Masker(int64_t threshold, int clients) : threshold_(threshold), clients_(clients) {}

  /// Answers one of the steps that lead up to or follow the upload.
  Message handle(const std::string& step, const Message& down, int self, Entropy& entropy);
  /// The upload. `values` has the fields of masked_steps(), or none to abstain.
  Message mask(const Tensors& values, const Message& down, int self);
  /// `down` as the method's server sent it.
  static Message without_shares(const Message& down);

  void forget() { secrets_.clear(); }
  /// It is empty between sums.
  void state(State& state) { state("masking", secrets_); }

 private:
  Message publish_keys(Entropy& entropy);
  Message deal_shares(const Message& down, int self, Entropy& entropy);
  Message upload(const Tensors& values, const Message& down, int self);
  Message reveal(const Message& down, int self);
  Message guarded(const std::function<Message()>& answer);

  int64_t threshold_;
  int clients_;
  Tensors secrets_;
};

}  // namespace medley::privacy
