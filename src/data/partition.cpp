#include "data/partition.h"

#include <array>

#include "core/error.h"
#include "core/text.h"
#include "data/options.h"
#include "data/split.h"

namespace medley {
namespace {

constexpr std::array kParts{std::pair("train", &Share::train), std::pair("validation", &Share::validation),
                            std::pair("test", &Share::test)};

constexpr std::array kCommonSets{std::pair("common/test", &Split::common_test),
                                 std::pair("common/validation", &Split::common_validation)};

// Moves the last rows of `pool` into a common set.
Rows hold_out(Rows& pool, const Config& config, const Option<int64_t>& option) {
  if (config[option] > 0 && config[option] >= std::ssize(pool)) {
    config.refuse(option,
                  fmt::format("only {} samples are there, and the clients need some", with_commas(std::ssize(pool))));
  }
  Rows held(pool.end() - config[option], pool.end());
  pool.resize(pool.size() - held.size());
  std::ranges::sort(held);
  return held;
}

// Fills the common sets, and returns the rows that are left for the clients and that data.limit keeps, in order.
Rows rows_to_deal(const Dataset& data, const Config& config, int64_t seed, Split& split) {
  Rows pool = Stream(seed, kServer, 0, "limit").permutation(data.size());
  if (config[options::kCommonTest] > 0) {
    std::ranges::stable_partition(pool, [&](int64_t row) { return row < data.size() - data.official_test; });
    split.common_test = hold_out(pool, config, options::kCommonTest);
    Stream(seed, kServer, 0, "pool").shuffle(pool);
  }
  split.common_validation = hold_out(pool, config, options::kCommonValidation);
  const int64_t limit = config[options::kDataLimit];
  if (limit > 0 && limit < std::ssize(pool)) pool.resize(limit);
  std::ranges::sort(pool);
  return pool;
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

Split partition(const Corpus& corpus, Config& config, int64_t seed, int64_t batch, std::vector<std::string>& warnings) {
  Split split;
  const Rows rows = rows_to_deal(*corpus.data, config, seed, split);
  if (!split.common_test.empty()) config.set_default(options::kTestFraction, 0.0);
  if (!config.given(options::kScheme) && !corpus.shares.empty()) config.set(options::kScheme, "natural");

  std::vector<Share>& shares = split.shares;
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
  return split;
}

Arrays split_to_arrays(const Split& split) {
  Arrays arrays;
  for (size_t client = 0; client < split.shares.size(); ++client) {
    for (const auto& [name, part] : kParts) {
      arrays[fmt::format("{}/{}", client, name)] = Array::from(split.shares[client].*part);
    }
  }
  for (const auto& [name, set] : kCommonSets) arrays[name] = Array::from(split.*set);
  return arrays;
}

Split split_from_arrays(const Arrays& arrays, int64_t rows, const std::string& source) {
  const auto rows_named = [&](const std::string& name) {
    const auto found = arrays.find(name);
    if (found == arrays.end() || found->second.dtype() != DType::kInt64)
      throw InputError("{} lacks \"{}\"", source, name);
    const auto values = found->second.values<int64_t>();
    if (std::ranges::any_of(values, [&](int64_t row) { return row < 0 || row >= rows; })) {
      throw InputError("{} names rows that the data does not have", source);
    }
    return Rows(values.begin(), values.end());
  };
  Split split;
  for (int client = 0; arrays.contains(fmt::format("{}/train", client)); ++client) {
    Share& share = split.shares.emplace_back();
    for (const auto& [name, part] : kParts) share.*part = rows_named(fmt::format("{}/{}", client, name));
  }
  for (const auto& [name, set] : kCommonSets) split.*set = rows_named(name);
  return split;
}

}  // namespace medley
