#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>

#include "data/dataset.h"
#include "medley/model.h"

namespace medley {

/// A network that is never trained, with the features that it has computed so far. A row's features have the same bits
/// whenever, and beside whichever others, they were computed. Any thread may ask for them.
class FeatureMap {
 public:
  enum class Storage : uint8_t {
    kNone,   ///< They are quicker to compute than to fetch.
    kRun,    ///< In memory as far as `memory` bytes go, and beyond that in a file that ends with the run.
    kCache,  ///< In the cache, where later runs on the same data find them.
  };

  FeatureMap(Model model, Storage storage, int64_t memory);
  ~FeatureMap();

  const Model& model() const { return model_; }
  int64_t width() const { return model_.graph().feature_width(); }
  /// float32 [count, width], for the samples of `data` from `first` on.
  Tensor features(const View& data, int64_t first, int64_t count) const;
  /// The most memory that the features of so many rows will take.
  int64_t bytes_for(int64_t rows) const;

 private:
  class Store;

  Store& store_for(const std::shared_ptr<const Dataset>& data) const;
  int64_t batch_size() const;

  Model model_;
  Storage storage_;
  int64_t memory_;
  mutable std::mutex mutex_;
  mutable std::list<std::unique_ptr<Store>> stores_;
  mutable std::atomic<int64_t> memory_used_ = 0;
};

}  // namespace medley
