#include "study/comparison_plan.h"

#include <charconv>

#include "core/text.h"
#include "data/options.h"
#include "medley/errors.h"
#include "report/comparison/comparison.h"

namespace medley {
namespace {

using report::Varied;

constexpr size_t kMostRuns = 100'000;
constexpr size_t kMostCandidates = 10'000;

struct Axis {
  std::string key;
  Names values;
  bool tuned = false;
};

struct NamedMethod {
  std::string label;
  std::string table;  // "method.NAME."
  Names assignments;
};

std::string trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(' ') + 1));
}

// Commas within a list or a quoted value do not part values.
Names split_values(std::string_view text) {
  Names values(1);
  int depth = 0;
  char quote = 0;
  for (const char c : text) {
    if (quote != 0) {
      if (c == quote) quote = 0;
    } else if ((c == '"' || c == '\'') && (depth > 0 || trimmed(values.back()).empty())) {
      quote = c;
    } else if (c == '[' || c == ']') {
      depth += c == '[' ? 1 : -1;
    } else if (c == ',' && depth <= 0) {
      values.emplace_back();
      continue;
    }
    values.back() += c;
  }
  for (std::string& value : values) value = trimmed(value);
  return values;
}

Axis axis_of(const std::string& text, bool tuned, const Methods& methods) {
  const char* flag = tuned ? "--tune" : "--vary";
  const auto refuse = [&](std::string_view why) { throw InputError("{} {}: {}", flag, text, why); };
  const size_t equals = text.find('=');
  if (equals == std::string::npos) refuse("expected KEY=V1,V2, as in split.alpha=0.1,1");
  Axis axis{trimmed(text.substr(0, equals)), split_values(text.substr(equals + 1)), tuned};
  if (axis.key == options::kSeed.key) refuse("use --seeds, which counts from the config's seed");
  if (axis.key == options::kMethod.key) refuse("use --methods");
  if (tuned && !axis.key.starts_with("train.") && !axis.key.starts_with("model.") && !axis.key.starts_with("method.") &&
      axis.key != options::kRounds.key)
    refuse(
        "only rounds and the keys of train, model and method can be tuned, since others change what is scored. Use "
        "--vary");
  if (axis.values.size() > kMostCandidates) refuse("there are too many values");
  Config trial(all_options(methods));
  for (const std::string& value : axis.values) {
    if (value.empty()) refuse("one of the values is empty");
    if (std::ranges::count(axis.values, value) > 1) {
      refuse(fmt::format("{} is there twice. Commas part the values, and decimals take a point", value));
    }
    try {
      trial.assign(axis.key + '=' + value);
    } catch (const InputError& error) {
      const std::string_view message = error.what();
      throw InputError("{}{}", flag, message.substr(message.find(' ')));  // It begins with "--set".
    }
  }
  return axis;
}

// Local goes last if it was not asked for, since the first method's batch size bears on the split.
std::vector<NamedMethod> named_methods(const Names& lists, const Methods& methods) {
  Names words = split_values(fmt::to_string(fmt::join(lists, ",")));
  std::erase_if(words, [](const std::string& word) { return word.empty(); });
  if (words.empty()) throw InputError("--methods names no method");
  words.emplace_back(report::kBaseline);
  std::vector<NamedMethod> named;
  for (const std::string& word : words) {
    const std::string label = lower_case(word);
    const Names assignments = assignments_for_method(word, methods);
    if (std::ranges::find(named, label, &NamedMethod::label) != named.end()) continue;
    // An alias brings settings with it, so it keeps its name in the table.
    const auto aliased = std::ranges::find_if(methods, [&](const Method& m) { return m.aliases.contains(label); });
    named.push_back({label, fmt::format("method.{}.", aliased == methods.end() ? label : aliased->name), assignments});
  }
  return named;
}

// Every choice of one value for each of the axes that `keep` accepts. The last key changes fastest.
std::vector<Varied> combinations(const std::vector<Axis>& axes, const std::function<bool(const Axis&)>& keep) {
  std::vector<Varied> all(1);
  for (const Axis& axis : axes) {
    if (!keep(axis)) continue;
    if (all.size() * axis.values.size() > kMostCandidates) {
      throw InputError("--vary makes more than the limit of {} rows", with_commas(kMostCandidates));
    }
    std::vector<Varied> longer;
    for (const Varied& start : all) {
      for (const std::string& value : axis.values) longer.emplace_back(start).emplace_back(axis.key, value);
    }
    all = std::move(longer);
  }
  return all;
}

bool is_general(const Axis& axis) { return !axis.key.starts_with("method."); }
bool is_shared(const Axis& axis) { return is_general(axis) && !axis.tuned; }

std::vector<Axis> axes_of(const ComparisonRequest& request, const std::vector<NamedMethod>& named,
                          const Methods& methods) {
  std::vector<Axis> axes;
  for (const bool tuned : {false, true}) {
    const char* flag = tuned ? "--tune" : "--vary";
    for (const std::string& text : tuned ? request.tuned : request.varied) {
      Axis axis = axis_of(text, tuned, methods);
      if (std::ranges::find(axes, axis.key, &Axis::key) != axes.end()) {
        throw InputError("{} names {} twice; give all its values at once", flag, axis.key);
      }
      if (!is_general(axis) &&
          std::ranges::none_of(named, [&](const NamedMethod& method) { return axis.key.starts_with(method.table); })) {
        throw InputError("{} {}: this key belongs to a method that --methods does not name", flag, text);
      }
      axes.push_back(std::move(axis));
    }
  }
  return axes;
}

// Some defaults of the split follow the method, and the splits must not differ: the first method to set a key wins.
void share_split_settings(Variant& variant, const Methods& methods) {
  std::vector<Candidate>& candidates = variant.candidates;
  Config shared = candidates.front().config;
  const auto given_in = [](const Config& config) {
    return config.to_toml([&](const Declaration& key) { return key.key.starts_with("split.") && config.given(key); });
  };
  for (const Candidate& candidate : candidates) shared.fill(given_in(candidate.config), candidate.method);
  const Config& plain = std::ranges::find(candidates, report::kBaseline, &Candidate::method)->config;
  for (const Declaration& option : all_options(methods)) {
    const bool by_default = shared.given(option) || option.key == options::kMinSamples.key;
    if (option.key.starts_with("split.") && by_default && !plain.given(option))
      variant.split_defaults.push_back(option.key);
  }
  for (Candidate& candidate : candidates) candidate.config.fill(given_in(shared), "the comparison's split");
}

}  // namespace

std::vector<Variant> plan_comparison(const ComparisonRequest& request, const Methods& methods) {
  const std::vector<NamedMethod> named = named_methods(request.methods, methods);
  Names labels(named.size());
  std::ranges::transform(named, labels.begin(), &NamedMethod::label);
  report::require_baseline(request.baseline, labels);
  const std::vector<Axis> axes = axes_of(request, named, methods);
  std::vector<std::pair<const NamedMethod*, Varied>> rows;
  for (const NamedMethod& method : named) {
    const auto is_own = [&](const Axis& axis) {
      return axis.key.starts_with(method.table) || (axis.tuned && is_general(axis));
    };
    for (Varied& own : combinations(axes, is_own)) rows.emplace_back(&method, std::move(own));
  }
  const std::vector<Varied> settings = combinations(axes, is_shared);
  if (const size_t count = rows.size() * settings.size();
      count > kMostCandidates || count * request.seeds > kMostRuns) {
    throw InputError("that makes {} rows of {} runs each, and the limits are {} rows and {} runs", count, request.seeds,
                     with_commas(kMostCandidates), with_commas(kMostRuns));
  }

  std::vector<Variant> variants;
  for (const Varied& shared : settings) {
    Variant& variant = variants.emplace_back(shared);
    for (const auto& [method, own] : rows) {
      Names assignments = request.assignments;
      assignments.insert(assignments.end(), method->assignments.begin(), method->assignments.end());
      for (const Varied& varied : {shared, own}) {
        for (const auto& [key, value] : varied) assignments.push_back(fmt::format("{}={}", key, value));
      }
      variant.candidates.push_back({method->label, own, load_config(request.config, assignments, methods)});
    }
    share_split_settings(variant, methods);
  }
  return variants;
}

report::ListedRun listed_run(const Variant& variant, const Candidate& candidate, int offset) {
  const std::string safe = report::file_name_for(candidate.method, {variant.shared, candidate.own});
  const int64_t seed = candidate.config[options::kSeed] + offset;
  return {fmt::format("{}-seed{}", safe, seed), candidate.method, variant.shared, candidate.own, seed};
}

Shard Shard::parse(const std::string& text) {
  const auto whole = [](std::string_view digits) {
    int32_t value = -1;
    return std::from_chars(digits.begin(), digits.end(), value).ptr == digits.end() ? value : -1;
  };
  const size_t slash = text.find('/');
  const Shard shard{whole(text.substr(0, slash)), slash == std::string::npos ? -1 : whole(text.substr(slash + 1))};
  if (shard.count < 1 || shard.index < 0 || shard.index > shard.count) {
    throw InputError("--shard {}: expected I/N with I from 1 to N, as in 2/8", text);
  }
  return shard;
}

}  // namespace medley
