#pragma once

#include <functional>
#include <optional>

#include "medley/config.h"
#include "privacy/accountant.h"

namespace medley::privacy {

/// The most that all of a site's studies may spend together.
struct Cap {
  double epsilon = 0;
  double delta = 0;
};

/// What one site has released in one study that protects patients. Like Spending, it is kept apart from checkpoints.
class PatientBudget {
 public:
  /// Reads `file`, or without one begins with `released`. With an empty path nothing is kept on disk. Under a cap, the
  /// other files in its folder are the site's other studies.
  PatientBudget(const Config& config, fs::path file, Releases released = {}, std::optional<Cap> cap = {});

  /// Of a client in a simulation's folder.
  static fs::path file_in(const fs::path& run, int client);
  /// All that the studies in a folder have released, but for the one in the file `except`.
  static Releases released_in(const fs::path& folder, const fs::path& except = {});

  bool allows(const Release& release) const;
  /// Counts a release, durably, if it is allowed. Call it before anything that follows from it leaves.
  [[nodiscard]] bool spend(const Release& release);
  double epsilon() const;

  /// The site's number of patients with noise. It is drawn and paid for once. Nothing if the budget has no room.
  std::optional<double> noisy_count(const Release& release, const std::function<double()>& draw);

 private:
  void save() const;

  const Config& config_;
  fs::path file_;
  Releases released_;
  std::optional<Cap> cap_;
  std::optional<double> count_;
};

}  // namespace medley::privacy
