#include "data/split/partition.h"

#include <array>
#include <set>

#include "core/text.h"
#include "data/options.h"
#include "data/reading_options.h"
#include "data/scenario/scenario_options.h"
#include "data/scenario/schedule.h"
#include "data/split/holdout.h"
#include "data/split/leaks.h"
#include "data/split/split.h"
#include "data/split/stages.h"
#include "medley/errors.h"

namespace medley {
namespace {

constexpr std::array kParts{std::pair("train", &Share::train), std::pair("validation", &Share::validation),
                            std::pair("test", &Share::test)};

constexpr const char* kStagesOfRows = "stages";
constexpr std::array kCommonSets{std::pair("common/test", &Split::common_test),
                                 std::pair("common/validation", &Split::common_validation)};

bool by_time(const Config& config) { return config[options::kHoldout] == Holdout::kTime; }

bool keeps_sides(const Dataset& data, const Config& config) {
  return data.official_test > 0 &&
         (config.given(options::kKeepSides) ? config[options::kKeepSides] : config.given(options::kSide));
}

Share with_test(const Dataset& data, Rows rows, const Config& config, int64_t seed, int client) {
  if (keeps_sides(data, config)) {
    Share share{.train = std::move(rows)};
    restore_sides(data, share);
    return share;
  }
  const double fraction = config[options::kTestFraction];
  if (!by_time(config)) return cut_test(std::move(rows), fraction, Stream(seed, client, 0, "test"));
  Rows test = cut_latest(data, rows, part_of(std::ssize(rows), 1 - fraction));
  return {.train = std::move(rows), .test = std::move(test)};
}

void add_validation(const Dataset& data, Share& share, const Config& config, int64_t seed, int client) {
  const double fraction = config[options::kValidationFraction];
  if (!by_time(config)) return cut_validation(share, fraction, Stream(seed, client, 0, "validation"));
  const int64_t size = std::ssize(share.train);
  std::ranges::copy(cut_latest(data, share.train, size - part_of(size, fraction)),
                    std::back_inserter(share.validation));
}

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
    if (by_time(config)) pool = in_time_order(data, std::move(pool));
    std::ranges::stable_partition(pool, [&](int64_t row) { return row < data.size() - data.official_test; });
    split.common_test = hold_out(pool, config, options::kCommonTest);
    Stream(seed, kServer, 0, "pool").shuffle(pool);
  }
  if (by_time(config)) pool = in_time_order(data, std::move(pool));
  if (keeps_sides(data, config) && config[options::kCommonValidation] > 0) {
    constexpr std::array kPlaces{1, 2, 0};  // validation rows are taken first, and test rows last
    std::ranges::stable_sort(pool, {},
                             [&](int64_t row) { return kPlaces[static_cast<size_t>(data.official_side(row))]; });
  }
  split.common_validation = hold_out(pool, config, options::kCommonValidation);
  if (by_time(config) || keeps_sides(data, config)) Stream(seed, kServer, 0, "rest").shuffle(pool);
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
                       const Dataset& data) {
  const Pathological rule{.classes_per_client = config[options::kClassesPerClient],
                          .balanced = config[options::kBalanced],
                          .least = config[options::kMinSamples]};
  if (rule.classes_per_client > data.classes) {
    config.refuse(options::kClassesPerClient, fmt::format("the data has only {} classes", data.classes));
  }
  return deal_pathological(classes, config[options::kClients], rule, stream);
}

Deal deal_rows(const Dataset& data, const Rows& rows, const Config& config, int64_t seed) {
  const Stream stream(seed, kServer, 0, "split");
  const int64_t clients = config[options::kClients];
  if (config[options::kScheme] == Scheme::kIid) return deal_iid(rows, clients, stream);
  if (config[options::kScheme] == Scheme::kPathological) {
    return pathological_deal(rows_by_class(data, rows), config, stream, data);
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

std::set<int64_t> classes_in(const Dataset& data, const Rows& rows) {
  std::set<int64_t> classes;
  for (const int64_t row : rows) classes.insert(data.labels[row]);
  return classes;
}

Rows all_of(const Split& split, Rows Share::* part) {
  Rows rows;
  for (const Share& share : split.shares) rows.insert(rows.end(), (share.*part).begin(), (share.*part).end());
  std::ranges::sort(rows);
  return rows;
}

// Whether clients will be tested on all classes alike, as well as on their own mix.
bool needs_global_test(const Config& config) {
  return config[options::kImbalance] > 1 || has_stages(config) || config[options::kScheme] == Scheme::kTasks;
}

void set_defaults(const Corpus& corpus, Config& config) {
  using namespace options;
  if (!corpus.shares.empty()) config.set_default(kScheme, "natural");
  if (has_stages(config)) config.set_default(kScheme, "tasks");
  if (!needs_global_test(config)) {
    if (config[kCommonTest] > 0) config.set_default(kTestFraction, 0.0);
  } else if (config[kScheme] != Scheme::kNatural) {
    const Dataset& data = *corpus.data;
    const int64_t size = part_of(config[kDataLimit] > 0 ? std::min(config[kDataLimit], data.size()) : data.size(),
                                 config[kTestFraction]);
    if (keeps_sides(data, config)) config.set_default(kCommonTest, data.official_test);
    config.set_default(kCommonTest, data.official_test > 0 ? std::min(size, data.official_test) : size);
  }
}

int64_t classes_per_task(const Dataset& data, const Rows& rows, Config& config) {
  const int64_t classes = std::max<int64_t>(std::ssize(classes_in(data, rows)), 1);
  config.set_default(options::kClassesPerTask,
                     std::min(classes, std::max(std::clamp<int64_t>(2 * classes / 5, 2, 4), classes / 5)));
  if (config[options::kClassesPerTask] > classes) {
    config.refuse(options::kClassesPerTask, fmt::format("the training data has only {} classes", classes));
  }
  return config[options::kClassesPerTask];
}

Rows with_long_tail(const Dataset& data, const Rows& rows, const Config& config, int64_t seed) {
  if (config[options::kImbalance] == 1) return rows;
  return long_tail(rows_by_class(data, rows), config[options::kImbalance], Stream(seed, kServer, 0, "tail"));
}

void keep_natural_split(const Corpus& corpus, const Rows& rows, Config& config, int64_t seed, int first_client,
                        Split& split) {
  split.shares = natural_shares(corpus, rows, config);
  for (int client = 0; corpus.uncut && client < std::ssize(split.shares); ++client) {
    Share& share = split.shares[client];
    share = with_test(*corpus.data, std::move(share.train), config, seed, first_client + client);
  }
  const Rows kept = with_long_tail(*corpus.data, all_of(split, &Share::train), config, seed);
  for (Share& share : split.shares)
    std::erase_if(share.train, [&](int64_t row) { return !std::ranges::binary_search(kept, row); });
  if (needs_global_test(config) && split.common_test.empty()) split.common_test = all_of(split, &Share::test);
}

void split_anew(const Dataset& data, Rows rows, Config& config, int64_t seed, int64_t batch, Split& split) {
  const int64_t clients = config[options::kClients];
  if (config[options::kScheme] == Scheme::kTasks) {
    if (keeps_sides(data, config))
      std::erase_if(rows, [&](int64_t row) { return data.official_side(row) != Side::kTrain; });
    return deal_tasks(data, rows, stage_counts(config, clients), classes_per_task(data, rows, config),
                      Stream(seed, kServer, 0, "tasks"), split);
  }
  config.set_default(options::kMinSamples, std::min(4 * batch, std::ssize(rows) / (2 * clients)));
  for (Rows& held : deal_rows(data, rows, config, seed)) {
    split.shares.push_back(with_test(data, std::move(held), config, seed, static_cast<int>(split.shares.size())));
  }
}

void warn_of_undealt_classes(const Dataset& data, const Rows& rows, const Split& split,
                             std::vector<std::string>& warnings) {
  std::set<int64_t> left_out = classes_in(data, rows);
  for (const auto& [name, part] : kParts) {
    for (const int64_t label : classes_in(data, all_of(split, part))) left_out.erase(label);
  }
  if (left_out.empty()) return;
  warnings.push_back(fmt::format("no client holds the classes {}; raise split.clients or the classes that each holds",
                                 fmt::join(left_out, ", ")));
}

Split split_rows(const Corpus& corpus, Config& config, int64_t seed, int64_t batch, std::vector<std::string>& warnings,
                 int first_client) {
  const Dataset& data = *corpus.data;
  set_defaults(corpus, config);
  Split split;
  const Rows rows = rows_to_deal(data, config, seed, split);
  if (config[options::kScheme] == Scheme::kNatural) {
    keep_natural_split(corpus, rows, config, seed, first_client, split);
  } else {
    const Rows thinned = with_long_tail(data, rows, config, seed);
    split_anew(data, thinned, config, seed, batch, split);
    warn_of_undealt_classes(data, thinned, split, warnings);
  }
  if (has_stages(config) && config[options::kScheme] != Scheme::kTasks) {
    stage_shares(data, stage_counts(config, std::ssize(split.shares)),
                 classes_per_task(data, all_of(split, &Share::train), config), Stream(seed, kServer, 0, "tasks"),
                 split);
  }
  for (int client = 0; client < std::ssize(split.shares); ++client) {
    add_validation(data, split.shares[client], config, seed, first_client + client);
  }
  return split;
}

Split split_groups(const Corpus& corpus, Config& config, int64_t seed, std::vector<std::string>& warnings,
                   int first_client) {
  const Groups groups(corpus);
  const Split dealt = split_rows(groups.corpus(), config, seed, 1, warnings, first_client);
  if (all_of(dealt, &Share::train).empty()) {
    config.refuse(options::kSplitGroup,
                  fmt::format("{} groups among {} clients leave none to train on. Use smaller groups, "
                              "or fewer clients under split.scheme = \"iid\"",
                              with_commas(groups.corpus().data->size()), dealt.shares.size()));
  }
  return groups.expanded(dealt, config[options::kScheme] == Scheme::kNatural);
}

// The benchmarks' files are pooled as their papers pool them, but people expect their own test set to stay one.
void warn_of_moved_rows(const Corpus& corpus, const Split& split, const Config& config, Names& warnings) {
  const Dataset& data = *corpus.data;
  const int64_t moved = held_out_rows_in_training(data, split);
  if (moved == 0 || !corpus.preparation || !corpus.preparation->places) return;
  const std::string count = fmt::format("{} of the {} rows that the data holds out are trained on", with_commas(moved),
                                        with_commas(data.official_test + data.official_validation));
  if (config[options::kScheme] == Scheme::kNatural || keeps_sides(data, config)) {
    warnings.push_back(count +
                       ", since their groups have training rows too. Without split.group they would stay, and leak");
  } else if (!config.given(options::kKeepSides)) {
    warnings.push_back(count +
                       ", since all rows are pooled and dealt anew. split.keep_sides = true would keep them out");
  }
}

int client_to_leave_out(const Corpus& corpus, const Split& split, const Config& config) {
  if (!split.common_test.empty() || !split.common_validation.empty() || has_stages(config) || split.shares.size() < 2)
    config.refuse(options::kLeaveOut, "it needs two clients or more, and no common sets or stages");
  const std::string& word = config[options::kLeaveOut];
  const Names& names = config[options::kScheme] == Scheme::kNatural ? corpus.client_names : Names();
  if (const auto named = std::ranges::find(names, word); named != names.end())
    return static_cast<int>(named - names.begin());
  for (int client = 0; client < std::ssize(split.shares); ++client) {
    if (word == std::to_string(client) || word == fmt::format("site-{}", client)) return client;
  }
  config.refuse(options::kLeaveOut, fmt::format("give a number below {}{}", split.shares.size(),
                                                names.empty() ? "" : ", or a name; " + suggest(word, names)));
}

}  // namespace

bool has_stages(const Config& config) { return std::ranges::max(config[options::kStages]) > 1; }

Split partition(const Corpus& corpus, Config& config, int64_t seed, int64_t batch, std::vector<std::string>& warnings,
                int first_client) {
  const bool grouped = !corpus.data->groups.empty();
  if (config[options::kHoldout] == Holdout::kAuto && !corpus.overlaps.empty() && !grouped)
    config.set(options::kHoldout, "time");
  Split split = grouped ? split_groups(corpus, config, seed, warnings, first_client)
                        : split_rows(corpus, config, seed, batch, warnings, first_client);
  const bool leaves_out = config.given(options::kLeaveOut);
  if (leaves_out) leave_out_client(*corpus.data, client_to_leave_out(corpus, split, config), split);
  if (const int64_t dropped = corpus.overlaps.empty() ? 0 : drop_overlapping(corpus.overlaps, split); dropped > 0) {
    warnings.push_back(fmt::format("{} windows are not used, since they share readings with ones that are held out",
                                   with_commas(dropped)));
  }
  if (!leaves_out) warn_of_moved_rows(corpus, split, config, warnings);
  check_duplicates(corpus, split, config[options::kDropDuplicates], warnings);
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
  arrays[kStagesOfRows] = Array::from(split.stages);
  return arrays;
}

Split split_from_arrays(const Arrays& arrays, int64_t rows, const std::string& source) {
  const auto integers = [&](const std::string& name) {
    const auto found = arrays.find(name);
    if (found == arrays.end() || found->second.dtype() != DType::kInt64)
      throw InputError("{} lacks \"{}\"", source, name);
    const auto values = found->second.values<int64_t>();
    return std::vector(values.begin(), values.end());
  };
  const auto rows_named = [&](const std::string& name) {
    Rows values = integers(name);
    if (std::ranges::any_of(values, [&](int64_t row) { return row < 0 || row >= rows; })) {
      throw InputError("{} names rows that the data does not have", source);
    }
    return values;
  };
  Split split;
  for (int client = 0; arrays.contains(fmt::format("{}/train", client)); ++client) {
    Share& share = split.shares.emplace_back();
    for (const auto& [name, part] : kParts) share.*part = rows_named(fmt::format("{}/{}", client, name));
  }
  for (const auto& [name, set] : kCommonSets) split.*set = rows_named(name);
  split.stages = integers(kStagesOfRows);
  if (!split.stages.empty() && std::ssize(split.stages) != rows)
    throw InputError("{} gives stages for other data", source);
  return split;
}

}  // namespace medley
