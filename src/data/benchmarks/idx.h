#pragma once

#include <map>
#include <string>

#include "data/dataset.h"
#include "formats/archive.h"

namespace medley {

/// Collects IDX files, the format of MNIST, and pools every pair of images and labels.
class IdxReader {
 public:
  /// Whether a plain name looks like train-images-idx3-ubyte or t10k-labels.idx1-ubyte.
  static bool recognises(const std::string& name);
  /// What a file of images and its file of labels have in common.
  static std::string pair_of(const std::string& name);

  void add(const StoredFile& file);
  bool empty() const { return pairs_.empty(); }
  /// Whether all images have labels.
  bool labelled() const;
  /// The training pair first, then the others by name. Unless labels are needed, images without them are class 0.
  Dataset finish(bool need_labels);

 private:
  struct Part {
    std::string where;
    Array values;
  };
  struct Pair {
    Part images;
    Part labels;
  };

  std::map<std::string, Pair> pairs_;
};

}  // namespace medley
