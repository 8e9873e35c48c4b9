#pragma once

#include <map>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "formats/archive.h"

namespace medley {

/// Collects the files of the binary version of CIFAR-10 or CIFAR-100, and pools them. CIFAR-100 gives its fine labels.
class CifarReader {
 public:
  /// Whether a plain name is data_batch_N.bin or test_batch.bin (CIFAR-10), or train.bin or test.bin (CIFAR-100).
  static bool recognises(const std::string& name);

  void add(const StoredFile& file);
  bool empty() const { return parts_.empty(); }
  /// Throws if the files from `source` have a gap, and adds a warning if they are fewer than the official ones.
  void check_complete(const std::string& source, std::vector<std::string>& warnings) const;
  /// The training files, then the test file.
  Dataset finish();

 private:
  std::map<size_t, Dataset> parts_;  // by position among the official names
};

}  // namespace medley
