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
};

/// What may leave a site. It is read from the site's own file, and nothing that the server sends bears on it. Each
/// refusal is an InputError that names the file, the line and the key.
class Policy {
 public:
  /// A file that allows this method and all that it might send, and explains every key.
  static std::string first_draft(const std::string& method);

  explicit Policy(const std::filesystem::path& file);

  void check_method(const std::string& method) const;
  /// Holds a message's declaration to the kinds that are allowed, and its largest size to the limit.
  void check_schema(const std::string& step, const Schema& schema) const;
  void check_protection(const Protection& protection) const;
  /// Whether the site's own scores and curves may leave a federation whose uploads are masked.
  bool releases_evaluation() const;
  /// For the site that is left out of a masked study, whose scores and whose part of an earlier one's sums that
  /// reveals.
  void check_leaving_out() const;
  /// For a message that is about to leave, after `sent` bytes of earlier ones.
  void check_bytes(const std::string& label, int64_t bytes, int64_t sent) const;

  int64_t least_samples() const;
  /// An upload without the prototypes of classes that have fewer than least_samples() in `histogram`. If the schema
  /// does not tell which those are, or nothing is left, the result is empty, which abstains.
  Arrays without_rare_prototypes(Arrays upload, const Schema& schema, std::span<const int64_t> histogram) const;

 private:
  Config rules_;
};

}  // namespace medley
