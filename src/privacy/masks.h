// Secure aggregation by pairwise masks (Bonawitz et al., CCS 2017), in its form for a server that follows the protocol.
// A summed step becomes four: clients publish keys, deal out shares of their secrets, upload under masks, and reveal
// the shares with which the server takes the masks off the sum.
#pragma once

#include <optional>
#include <set>

#include "methods/internals.h"
#include "privacy/entropy.h"
#include "privacy/fixed_point.h"

namespace medley::privacy {

/// Among fewer clients, a sum hides nothing.
inline constexpr int kFewestToMask = 3;

/// How values travel. docs/privacy.md gives the unit and the range of each.
enum class Width : uint8_t {
  kNarrow,  ///< All in one word, as the first rules have it.
  kWide,    ///< float64 fields in two.
  kExact,   ///< Whole numbers as they are, and float64 with every digit that data can have.
};

/// What both sides know of one masked sum.
struct MaskedStep {
  std::string name;
  Schema fields;  ///< Of fixed shapes, before they are masked.
  int clients = 0;
  int64_t threshold = 0;
  Width width = Width::kWide;
  std::string weight;   ///< The field, if any, by which the others have been multiplied.
  Names architectures;  ///< Dealt to the clients in turn. Empty unless some fields belong to one.

  /// The four steps that stand for it, one of which has its name, what it sends down and its losses.
  std::vector<Step> steps(const Schema& down = {}, const Names& losses = {}) const;
  FixedPoint format_of(const Field& field) const;
  /// What every client uploads, in a message's order: zeros stand for the fields of other architectures than its own.
  Schema travelling() const;
  /// Those that enough of these clients have for a sum of their fields to hide each.
  std::set<std::string> summed_among(std::span<const int64_t> some) const;
  std::set<std::string> ever_summed() const;
  const std::string& architecture_of(int64_t client) const { return architectures[client % architectures.size()]; }
  /// `survivors` without those whose architecture is summed among `dealers`, and has too few left.
  std::vector<int64_t> without_exposed(std::vector<int64_t> survivors, std::span<const int64_t> dealers) const;
};

/// The step that one of those four stands for.
std::string step_behind(const std::string& masked_step);

/// Runs one of those four among some clients, and returns the answers that fit its schema, in client order.
using Gather = std::function<std::vector<Reply>(const std::string& step, const Cohort& cohort, const Down& down)>;

/// A sum cannot be finished, since fewer than the threshold, or no more than half of those that began, have stayed.
class Abandoned : public RunError {
 public:
  using RunError::RunError;
};

/// The server's part. Returns the float64 sums, or throws Abandoned.
Sums masked_sum(const Gather& gather, const MaskedStep& step, const Cohort& cohort, const Down& down);
/// The same in a round, where a sum that is abandoned gives a warning and is empty.
Sums masked_sum(Round& round, const MaskedStep& step, const Cohort& cohort, const Down& down);

/// A field that a site may add to what the server sent: 32 secret bytes, from which it draws that step's secrets.
inline constexpr const char* kMaskSeed = "masking/seed";

/// A client's part. It answers each step once and in order, and otherwise abstains and forgets its secrets.
class Masker {
 public:
  /// Answers `stage`, one of the steps that lead up to or follow the upload.
  Message handle(const MaskedStep& step, const std::string& stage, const Message& down, int self, Entropy entropy);
  /// The upload. `values` has the step's fields for this client's architecture, or none to abstain.
  Message mask(const MaskedStep& step, const Tensors& values, const Message& down, int self);
  /// `down` as the method's server sent it.
  static Message without_shares(const Message& down);
  /// Whether the upload that `down` asks for holds the fields of this client's architecture.
  static bool sums_own_architecture(const MaskedStep& step, const Message& down, int self);

  void forget() { secrets_.clear(); }
  /// It is empty between sums.
  void state(State& state) { state("masking", secrets_); }

 private:
  Message publish_keys(Entropy& entropy);
  Message deal_shares(const MaskedStep& step, const Message& down, int self, Entropy& entropy);
  Message upload(const MaskedStep& step, const Tensors& values, const Message& down, int self);
  Message reveal(const MaskedStep& step, const Message& down, int self);
  Message guarded(const std::function<Message()>& answer);

  Tensors secrets_;
};

}  // namespace medley::privacy
