#include "data/partition.h"

#include <array>

#include "core/error.h"
#include "core/files.h"
#include "core/text.h"
#include "data/catalogue.h"
#include "data/load.h"
#include "data/options.h"
#include "data/split.h"

namespace medley {
namespace {

constexpr std::array kParts{std::pair("train", &Share::train), std::pair("validation", &Share::validation),
                            std::pair("test", &Share::test)};

[[noreturn]] void refuse_missing(const Config& config, const fs::path& path) {
  Names choices = known_data_names();
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator(path.parent_path(), unreadable)) {
    choices.push_back(entry.path().filename());
  }
  config.refuse(options::kDataPath, fmt::format("{} does not exist; the nearest name is \"{}\"", path.string(),
                                                nearest(path.filename().string(), choices)));
}

// The rows that data.limit keeps, in order.
Rows sampled_rows(int64_t size, int64_t limit, int64_t seed) {
  Rows rows = Stream(seed, kServer, 0, "limit").permutation(size);
  if (limit > 0 && limit < size) rows.resize(limit);
  std::ranges::sort(rows);
  return rows;
}

std::vector<Share> natural_shares(const Corpus& corpus, const Rows& rows, Config& config) {
  if (corpus.shares.empty()) config.refuse(options::kScheme, "this data is not split by client; use dirichlet or iid");
  if (config.given(options::kClients) && config[options::kClients] != std::ssize(corpus.shares)) {
    config.refuse(options::kClients,
                  fmt::format("the data is already split among {} clients; leave this key out, or set split.scheme to "
                              "pool the data and split it anew",
                              corpus.shares.size()));
  }
  config.set(options::kClients, std::ssize(corpus.shares));
  std::vector<Share> shares = corpus.shares;
  for (Share& share : shares) {
    for (const auto& [name, part] : kParts) {
      std::erase_if(share.*part, [&](int64_t row) { return !std::ranges::binary_search(rows, row); });
    }
  }
  return shares;
}

Deal pathological_deal(const std::vector<Rows>& classes, const Config& config, const Stream& stream,
                       const Dataset& data, std::vector<std::string>& warnings) {
  const Pathological rule{.classes_per_client = config[options::kClassesPerClient],
                          .balanced = config[options::kBalanced],
                          .least = config[options::kMinSamples]};
  if (rule.classes_per_client > data.classes) {
    config.refuse(options::kClassesPerClient, fmt::format("the data has only {} classes", data.classes));
  }
  Deal deal = deal_pathological(classes, config[options::kClients], rule, stream);
  std::vector<bool> dealt(data.classes);
  for (const Rows& held : deal) {
    for (const int64_t row : held) dealt[data.labels[row]] = true;
  }
  std::vector<int64_t> left_out;
  for (int64_t label = 0; label < data.classes; ++label) {
    if (!dealt[label] && !classes[label].empty()) left_out.push_back(label);
  }
  if (!left_out.empty()) {
    warnings.push_back(fmt::format("no client holds the classes {}; raise split.clients or split.classes_per_client",
                                   fmt::join(left_out, ", ")));
  }
  return deal;
}

Deal deal_rows(const Dataset& data, const Rows& rows, const Config& config, int64_t seed,
               std::vector<std::string>& warnings) {
  const Stream stream(seed, kServer, 0, "split");
  const int64_t clients = config[options::kClients];
  if (config[options::kScheme] == Scheme::kIid) return deal_iid(rows, clients, stream);
  if (config[options::kScheme] == Scheme::kPathological) {
    return pathological_deal(rows_by_class(data, rows), config, stream, data, warnings);
  }
  const int64_t least = config[options::kMinSamples];
  if (clients * least > std::ssize(rows)) {
    config.refuse(options::kMinSamples,
                  fmt::format("{} clients × {} samples = {}, but the data has {}; at most {} each is possible",
                              with_commas(clients), least, with_commas(clients * least), with_commas(std::ssize(rows)),
                              std::ssize(rows) / clients));
  }
  return deal_dirichlet(rows_by_class(data, rows), clients, config[options::kAlpha], least, stream);
}

}  // namespace

Corpus load_configured_data(Config& config) {
  const fs::path path = config.path_of(options::kDataPath);
  std::error_code unreadable;
  if (config[options::kDataPath].empty()) config.refuse(options::kDataPath, "name a file, a folder or a data set");
  if (fs::exists(path, unreadable) || unreadable) {
    config.set(options::kDataPath, path.string());
    return load_data(path);
  }
  const KnownData* known = find_known_data(config[options::kDataPath]);
  if (known == nullptr) refuse_missing(config, path);
  const std::optional<fs::path> installed = find_installed(*known);
  if (!installed) {
    config.refuse(options::kDataPath, fmt::format("it is not installed; run `medley data get {}`", known->name));
  }
  return load_data(*installed);
}

std::vector<Share> partition(const Corpus& corpus, Config& config, int64_t seed, int64_t batch,
                             std::vector<std::string>& warnings) {
  const Rows rows = sampled_rows(corpus.data->size(), config[options::kDataLimit], seed);
  if (!config.given(options::kScheme) && !corpus.shares.empty()) config.set(options::kScheme, "natural");

  std::vector<Share> shares;
  if (config[options::kScheme] == Scheme::kNatural) {
    shares = natural_shares(corpus, rows, config);
  } else {
    if (!config.given(options::kMinSamples)) {
      config.set(options::kMinSamples, std::min(4 * batch, std::ssize(rows) / (2 * config[options::kClients])));
    }
    for (Rows& held : deal_rows(*corpus.data, rows, config, seed, warnings)) {
      const Stream stream(seed, static_cast<int>(shares.size()), 0, "test");
      shares.push_back(cut_test(std::move(held), config[options::kTestFraction], stream));
    }
  }
  for (int client = 0; client < std::ssize(shares); ++client) {
    cut_validation(shares[client], config[options::kValidationFraction], Stream(seed, client, 0, "validation"));
  }
  return shares;
}

Arrays shares_to_arrays(const std::vector<Share>& shares) {
  Arrays arrays;
  for (size_t client = 0; client < shares.size(); ++client) {
    for (const auto& [name, part] : kParts)
      arrays[fmt::format("{}/{}", client, name)] = Array::from(shares[client].*part);
  }
  return arrays;
}

std::vector<Share> shares_from_arrays(const Arrays& arrays, int64_t rows, const std::string& source) {
  std::vector<Share> shares(arrays.size() / kParts.size());
  for (size_t client = 0; client < shares.size(); ++client) {
    for (const auto& [name, part] : kParts) {
      const auto found = arrays.find(fmt::format("{}/{}", client, name));
      if (found == arrays.end() || found->second.dtype() != DType::kInt64) {
        throw InputError("{} lacks the {} rows of client {}", source, name, client);
      }
      const auto values = found->second.values<int64_t>();
      if (std::ranges::any_of(values, [&](int64_t row) { return row < 0 || row >= rows; })) {
        throw InputError("{} names rows that the data does not have", source);
      }
      (shares[client].*part).assign(values.begin(), values.end());
    }
  }
  return shares;
}

}  // namespace medley
