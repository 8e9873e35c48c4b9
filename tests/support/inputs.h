// Data as the networks would see it, without a runtime.
#pragma once

#include <numeric>

#include "data/fitting/fitting.h"
#include "data/sources/source.h"
#include "data/split/partition.h"
#include "support/configs.h"
#include "support/files.h"

namespace medley::test {

inline Arrays sum_of(Arrays total, const Arrays& part) {
  const auto add = [](const auto to, const auto from) { std::ranges::transform(to, from, to.begin(), std::plus{}); };
  for (const auto& [name, array] : part) {
    const auto [sum, first] = total.emplace(name, array);
    if (first) continue;
    if (array.dtype() == DType::kInt64) add(sum->second.values<int64_t>(), array.values<int64_t>());
    if (array.dtype() == DType::kFloat64) add(sum->second.values<double>(), array.values<double>());
  }
  return total;
}

/// A path read, split, surveyed and fitted under some settings.
struct Inputs {
  Inputs(const fs::path& path, const Names& settings) : config(data_config(settings)) {
    config.set(options::kDataPath, path.string());
    raw = load_configured_data(config);
    if (raw.shares.empty()) {
      config.set_default(options::kScheme, "iid");
      config.set_default(options::kClients, int64_t{1});
    }
    split = partition(raw, config, 1, 1, raw.warnings);
    for (const Share& share : split.shares) total = sum_of(total, survey(raw, share, config));
    corpus = fitted(raw, split, total, config);
  }

  Config config;
  Corpus raw;
  Split split;
  Arrays total;
  Corpus corpus;
};

/// Every sample of a data set, one after another.
inline std::vector<float> inputs_of(const std::shared_ptr<const Dataset>& data) {
  Rows rows(data->size());
  std::iota(rows.begin(), rows.end(), 0);
  std::vector<float> values(data->samples.count());
  View(data, rows).read(rows, values.data());
  return values;
}

/// An NPY file of version 1.
template <class T>
std::string npy(const std::string& type, const Shape& shape, const std::vector<T>& values) {
  const std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({},), }}\n", type, fmt::join(shape, ", "));
  return std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(header.size()) + '\0' + header +
         std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
}

}  // namespace medley::test
