#include "data/benchmarks/pfllib.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "core/files.h"
#include "core/text.h"
#include "formats/archive.h"
#include "formats/arrays/pickled_arrays.h"
#include "medley/errors.h"

namespace medley {
namespace {

constexpr int64_t kMaxConfigBytes = int64_t{64} << 20U;
constexpr int64_t kMaxClientBytes = int64_t{4} << 30U;

int64_t count_in(const nlohmann::json& config, const char* key, int64_t most, const fs::path& file) {
  const double count = config.contains(key) && config[key].is_number() ? config[key].get<double>() : 0;
  if (count < 1 || count > static_cast<double>(most) || count != std::floor(count)) {
    throw InputError("{}: \"{}\" must be a whole number from 1 to {}", file.string(), key, most);
  }
  return static_cast<int64_t>(count);
}

Array as_float32(const Array& x) {
  if (x.dtype() == DType::kFloat32) return x;
  Array converted(DType::kFloat32, x.shape());
  std::ranges::transform(x.values<int64_t>(), converted.values<float>().begin(),
                         [](int64_t value) { return static_cast<float>(value); });
  return converted;
}

std::vector<int64_t> labels_in(const Array& y, int64_t classes) {
  const Array numbers = as_float32(y);  // exact for every valid label
  std::vector<int64_t> labels;
  for (const float label : numbers.values<float>()) {
    if (label < 0 || label >= static_cast<float>(classes) || label != std::floor(label)) {
      throw InputError("sample {} has the label {}, but config.json gives the classes 0 to {}", labels.size(), label,
                       classes - 1);
    }
    labels.push_back(static_cast<int64_t>(label));
  }
  return labels;
}

Dataset samples_in(const Arrays& arrays, int64_t classes) {
  const auto tokens = arrays.find(std::string("x") + kTokensSuffix);
  if ((!arrays.contains("x") && tokens == arrays.end()) || !arrays.contains("y"))
    throw InputError(R"(its dict needs the keys "x" and "y")");
  const Array& x = tokens == arrays.end() ? arrays.at("x") : tokens->second;
  const Array& y = arrays.at("y");
  if (x.count() == 0 && y.count() == 0) return {};
  if (x.shape().size() < 2 || x.shape()[0] != y.count()) {
    throw InputError("x has the shape {} and y {}; each sample needs one label", x.shape(), y.shape());
  }
  Dataset part{.samples = as_float32(x), .labels = labels_in(y, classes)};
  const int64_t width = count_of(part.sample_shape());
  if (width < 1 || width > kMaxSampleValues) {
    throw InputError("a sample has {} values; the limits are 1 and {}", width, with_commas(kMaxSampleValues));
  }
  if (!part.samples.all_finite()) throw InputError("x holds NaN or infinity");
  const Shape shape = part.sample_shape();
  if (shape.size() == 3 && shape[1] == 1 && shape[2] > 1) part.modality = Modality::kSensor;
  if (shape.size() == 1) part.modality = tokens == arrays.end() ? Modality::kTable : Modality::kText;
  return part;
}

Dataset read_client_file(const fs::path& file, int64_t classes) {
  std::string npy;
  for_each_member(file, [&](const StoredFile& member) {
    if (member.name == "data.npy") npy = member.read(kMaxClientBytes + 1);
  });
  try {
    if (npy.empty()) throw InputError("it has no member data.npy, as numpy.savez(file, data=dict(x=…, y=…)) writes");
    if (std::ssize(npy) > kMaxClientBytes) throw InputError("it unpacks to over {}", human_bytes(kMaxClientBytes));
    return samples_in(read_pickled_arrays(npy), classes);
  } catch (const InputError& error) {
    throw InputError("{}: {}", file.string(), error.what());
  }
}

}  // namespace

bool is_pfllib_folder(const fs::path& folder) {
  if (fs::exists(folder / "train/0.npz") || fs::exists(folder / "test/0.npz")) return true;
  return fs::exists(folder / "config.json") && fs::is_directory(folder / "train") &&
         std::ranges::all_of(fs::directory_iterator(folder / "train"),
                             [](const fs::path& entry) { return entry.extension() == ".npz"; });
}

Corpus read_pfllib(const fs::path& folder) {
  const fs::path config_file = folder / "config.json";
  nlohmann::json config;
  try {
    config = nlohmann::json::parse(decode_text(read_file(config_file, kMaxConfigBytes)), nullptr, true, true);
  } catch (const nlohmann::json::exception& error) {
    throw InputError("{} is not valid JSON: {}", config_file.string(), error.what());
  }
  const int64_t clients = count_in(config, "num_clients", kMaxClients, config_file);
  const int64_t classes = count_in(config, "num_classes", kMaxClasses, config_file);

  Corpus corpus{.shares = std::vector<Share>(clients), .files = {config_file}};
  std::vector<Dataset> parts;
  int64_t rows = 0;
  int64_t bytes = 0;
  for (int64_t client = 0; client < clients; ++client) {
    Share& share = corpus.shares[client];
    for (const auto& [side, held] : {std::pair("train", &share.train), std::pair("test", &share.test)}) {
      const fs::path file = folder / side / fmt::format("{}.npz", client);
      Dataset part = read_client_file(file, classes);
      corpus.files.push_back(file);
      if (part.size() == 0) continue;
      if (!parts.empty() && part.sample_shape() != parts.front().sample_shape()) {
        throw InputError("{} holds samples of {}, and the files before it of {}", file.string(), part.sample_shape(),
                         parts.front().sample_shape());
      }
      bytes += std::ssize(part.samples.bytes());
      if (bytes > kMaxDataBytes) throw InputError("{} holds over {}", folder.string(), human_bytes(kMaxDataBytes));
      held->resize(part.size());
      std::iota(held->begin(), held->end(), rows);
      rows += part.size();
      parts.push_back(std::move(part));
    }
  }
  if (parts.empty()) throw InputError("{} holds no samples", folder.string());
  if (const fs::path extra = folder / "train" / fmt::format("{}.npz", clients); fs::exists(extra)) {
    corpus.warnings.push_back(fmt::format("{} is not used: config.json gives {} clients", extra.string(), clients));
  }
  const Modality modality = parts.front().modality;
  Dataset all = concatenate(std::move(parts), classes);
  all.modality = modality;
  corpus.data = std::make_shared<Dataset>(std::move(all));
  return corpus;
}

}  // namespace medley
