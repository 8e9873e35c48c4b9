// A study that a consortium takes up after its first, as a folder that goes from the coordinator to each site.
#pragma once

#include <map>

#include "transport/identity/kit.h"

namespace medley::sites {

enum class StudyKind : uint8_t { kTraining, kDescription, kEvaluation };

/// "train", "describe" or "evaluate".
std::string name_of(StudyKind kind);

struct Proposal {
  static constexpr const char* kModel = "model";

  fs::path folder;
  std::string federation;
  std::string name;
  StudyKind kind = StudyKind::kTraining;
  Names sites;
  std::string sha256;  ///< It covers every file.

  /// Where a kit keeps the study of this name, once it is approved. Throws InputError if that can be no name.
  static fs::path place_in(const Kit& kit, const std::string& name);
  /// Throws InputError unless each file is as it was proposed.
  static Proposal open(const fs::path& folder);
  /// Throws InputError if the kit has approved none of this name.
  static Proposal approved_in(const Kit& kit, const std::string& name);

  /// Makes `folder`, whole or not at all, with these files by their paths within it.
  void write(const std::map<std::string, std::string>& files) const;
  /// Copies it into a kit, unless the kit has it already.
  void approve_in(const Kit& kit) const;
  /// The kit as a party of this study. Throws InputError if it is another consortium's, or has no part in it.
  Kit seen_from(Kit kit) const;
};

}  // namespace medley::sites
