#pragma once

#include <span>

#include "core/schema.h"
#include "medley/config.h"

namespace medley {

/// What a config puts around every upload.
struct Protection {
  bool noise = false;
  std::optional<double> epsilon;  ///< The budget, if it has one.
  double delta = 0;
  bool noise_at_server = false;
  bool masks = false;
  std::string unit = "site";  ///< What the budget protects.
  bool shared_noise = false;  ///< A site adds only its share of the noise.
};

/// What a policy can let a site send of its own, under masks. Each is a word of `may_send_unmasked`.
enum class Unmasked : uint8_t { kEvaluation, kDescription, kSamples, kLosses, kClasses, kPixelRange };

/// What may leave a site. It is read from the site's own file, and nothing that the server sends bears on it. Each
/// refusal is an InputError that names the file, the line and the key.
class Policy {
 public:
  /// A file that allows these methods and all that they might send, and explains every key.
  static std::string first_draft(const Names& methods);

  explicit Policy(const std::filesystem::path& file);

  bool lists_method(const std::string& method) const;
  void check_method(const std::string& method) const;
  /// Holds a message's declaration to the kinds that are allowed, and its largest size to the limit.
  void check_schema(const std::string& step, const Schema& schema) const;
  void check_protection(const Protection& protection) const;
  bool requires_masks() const;
  /// The most that all studies may spend together, if there is such a cap, and the δ that goes with it.
  std::optional<double> total_epsilon() const;
  double delta() const;
  /// Where the site keeps what each study has spent.
  std::filesystem::path budget_folder() const;
  /// Throws unless all studies together may come to this.
  void check_total(double so_far, double with_this_study) const;
  bool releases(Unmasked what) const;
  /// Throws unless it does. `why` says what would leave.
  void require_release(Unmasked what, std::string_view why) const;
  /// The least count that a description of the site's data may show.
  int64_t least_cell_count() const;
  /// For a message that is about to leave, after `sent` bytes of earlier ones.
  void check_bytes(const std::string& label, int64_t bytes, int64_t sent) const;

  int64_t least_samples() const;
  /// An upload without the prototypes of classes that have fewer than least_samples() in `histogram`. If the schema
  /// does not tell which those are, or nothing is left, the result is empty, which abstains.
  Arrays without_rare_prototypes(Arrays upload, const Schema& schema, std::span<const int64_t> histogram) const;

 private:
  Config rules_;
  std::filesystem::path folder_;
};

}  // namespace medley
