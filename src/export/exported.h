// One client's predictor as a folder that stands alone. docs/export.md describes its files.
#pragma once

#include "core/files.h"
#include "core/versioned.h"
#include "medley/config.h"
#include "train/evaluate.h"

namespace medley {

struct Exported {
  Json origin;         ///< Where it came from, for people to read.
  Names classes;       ///< One for each of the rule's scores.
  Json preprocessing;  ///< From files to the network's inputs, as data/fitting/preprocessing.h has it.
  Model model;
  Rule rule;
  std::optional<int64_t> positive;  ///< Among the classes.
  Numbers thresholds;  ///< For the positive class or for each label, as validation data chose them. Or empty.
};

/// Throws InputError unless `folder` is absent or empty: nothing that is there is ever overwritten.
void require_free_for_export(const fs::path& folder);

/// Writes all of the files, or none. The ONNX model is left out, with a warning, if an operator has no translation.
void write_export(const Exported& exported, const fs::path& folder,
                  const std::function<void(const std::string&)>& warn);

/// `path` is the folder or any file in it. Whatever is wrong with the files is an InputError that names one.
Exported read_export(const fs::path& path);

}  // namespace medley
