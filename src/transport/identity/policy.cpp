#include "transport/identity/policy.h"

#include "core/text.h"
#include "medley/errors.h"

namespace medley {
namespace {

Names every_content() {
  Names names;
  for (int content = 0; content <= static_cast<int>(Content::kStatistics); ++content) {
    names.emplace_back(name_of(static_cast<Content>(content)));
  }
  return names;
}

const Option<Names> kMethods{"methods", std::nullopt, "The methods that this site takes part in. Left out, any."};
const Option<Names> kMaySend{"may_send", every_content(),
                             "The kinds of field that may leave. `medley join --check` shows those that are needed.",
                             one_of(every_content())};
const Option<int64_t> kMessageBytes{"max_message_bytes", 0, "The largest message that may leave. 0 sets no limit.",
                                    at_least(0)};
const Option<int64_t> kTotalBytes{
    "max_total_bytes", 0, "The most that may leave in the whole run, restarts included. 0 sets no limit.", at_least(0)};
const Option<int64_t> kLeastSamples{"min_prototype_samples", 1,
                                    "The prototype of a class with fewer samples than this is held back.", at_least(1)};

const Option<double> kEpsilon{"max_epsilon", std::nullopt,
                              "Take part only under differential privacy, with a budget no larger than this.",
                              above(0)};
const Option<double> kTotalEpsilon{
    "max_total_epsilon", std::nullopt,
    "Take part only in studies that protect records or groups, while all of them together stay within this.", above(0)};
const Names kUnitNames{"site", "group", "record"};  // Each protects less than the one before.
const Option<std::string> kUnit{"privacy_unit", std::nullopt,
                                "The least that a budget must protect: site, group or record. By default site with "
                                "max_epsilon alone, and else record.",
                                one_of(kUnitNames)};
const Option<bool> kTrustShared{
    "trust_shared_noise", false,
    "With either limit: allow the noise to be shared out under masks, which relies on the server and on other sites."};
const Option<std::string> kBudgetFolder{"budget_folder", "privacy",
                                        "Where this site keeps what its studies have spent, from this file's folder."};
const Option<double> kDelta{"max_delta", 1e-5, "With max_epsilon or max_total_epsilon: the largest delta.",
                            between(0, 1)};
const Option<bool> kTrustServer{"trust_server_noise", false,
                                "With max_epsilon: allow the noise to be added by the server, and not here."};
const Option<bool> kMasks{
    "require_secure_aggregation", false,
    "Take part only if all that follows from this site's rows leaves under masks, but for may_send_unmasked."};

const Names kUnmaskedNames{"evaluation", "description", "samples", "losses", "classes", "pixel_range"};
const Option<Names> kMaySendUnmasked{"may_send_unmasked", Names(),
                                     "Under masks, what the server may still see of this site alone: evaluation, "
                                     "description, samples, losses, classes or pixel_range.",
                                     one_of(kUnmaskedNames)};
const Option<int64_t> kLeastCellCount{"min_cell_count", 5, "A description of this site's data hides smaller counts.",
                                      between(1, 1e6)};

std::vector<Declaration> all_rules() {
  return {kMethods,        kMaySend,     kMessageBytes, kTotalBytes, kLeastSamples,
          kLeastCellCount, kEpsilon,     kTotalEpsilon, kUnit,       kDelta,
          kTrustServer,    kTrustShared, kBudgetFolder, kMasks,      kMaySendUnmasked};
}

bool has(const Names& names, std::string_view name) { return std::ranges::find(names, name) != names.end(); }

bool has_rows(const Field& field) { return !field.shape.empty() && field.shape.front().bounded; }

bool is_by_class(const Field& field, size_t classes) {
  return !field.shape.empty() && !has_rows(field) && std::cmp_equal(field.shape.front().size, classes);
}

std::span<std::byte> row_of(const Array& array, int64_t row) {
  const size_t size = array.bytes().size() / array.shape().front();
  return array.bytes().subspan(row * size, size);
}

Array with_rows(const Array& array, const std::vector<int64_t>& rows) {
  Shape shape = array.shape();
  shape.front() = std::ssize(rows);
  const Array kept(array.dtype(), shape);
  for (int64_t i = 0; i < std::ssize(rows); ++i) std::ranges::copy(row_of(array, rows[i]), row_of(kept, i).begin());
  return kept;
}

// For a row for each class that is held, with a list of their labels.
Arrays drop_rows(Arrays upload, const Schema& schema, const Field& labels, const std::vector<bool>& rare) {
  std::vector<int64_t> kept;
  int64_t row = 0;
  for (const int64_t label : upload.at(labels.name).values<int64_t>()) {
    if (!rare.at(label)) kept.push_back(row);
    ++row;
  }
  if (kept.empty()) return {};
  for (const Field& field : schema) {
    if (has_rows(field)) upload[field.name] = with_rows(upload.at(field.name), kept);
  }
  return upload;
}

// For a row for every class, with a mask or counts that say which are held. Weights may have such a shape by chance.
Arrays clear_rows(Arrays upload, const Schema& schema, const std::vector<bool>& rare) {
  for (const Field& field : schema) {
    if (field.content == Content::kWeights || !is_by_class(field, rare.size())) continue;
    const Array& whole = upload.at(field.name);
    const Array cleared(whole.dtype(), whole.shape());
    std::ranges::copy(whole.bytes(), cleared.bytes().begin());
    for (int64_t row = 0; row < std::ssize(rare); ++row) {
      if (rare[row]) std::ranges::fill(row_of(cleared, row), std::byte{0});
    }
    upload[field.name] = cleared;
  }
  return upload;
}

}  // namespace

std::string Policy::first_draft(const Names& methods) {
  std::string text = "# What may leave this site. Only the site reads this file, each time `medley join` starts.\n";
  for (const Declaration& rule : all_rules()) {
    const Value value = rule.key == kMethods.key ? methods : rule.fallback;
    const bool is_example = !rule.has_default && rule.key != kMethods.key;
    const std::string line = is_example
                                 ? fmt::format("# {} = {}", rule.key, rule.key == kUnit.key ? R"("record")" : "8")
                                 : rule.key + " = " + to_toml(value);
    text += fmt::format("\n# {}\n{}\n", rule.help, line);
  }
  return text;
}

Policy::Policy(const std::filesystem::path& file) : rules_(all_rules()), folder_(file.parent_path()) {
  rules_.read(file);
  // A copy that failed must not pass for permission.
  if (std::ranges::none_of(all_rules(), [&](const Declaration& rule) { return rules_.given(rule); })) {
    throw InputError("{} sets nothing. A policy must say at least something, such as its methods", file.string());
  }
}

bool Policy::lists_method(const std::string& method) const {
  return !rules_.given(kMethods) || std::ranges::count(rules_[kMethods], method, lower_case) > 0;
}

void Policy::check_method(const std::string& method) const {
  if (lists_method(method)) return;
  rules_.refuse(kMethods, fmt::format("the federation runs {}, which this site's policy does not allow", method));
}

void Policy::check_schema(const std::string& step, const Schema& schema) const {
  int64_t bytes = 0;
  for (const Field& field : schema) {
    if (!has(rules_[kMaySend], name_of(field.content))) {
      rules_.refuse(kMaySend, fmt::format("the step {} would send \"{}\", which holds {}, and this site's policy does "
                                          "not allow that",
                                          step, field.name, name_of(field.content)));
    }
    if (field.content == Content::kRepresentations && has_rows(field) && least_samples() > 1) {
      rules_.refuse(kLeastSamples,
                    fmt::format("the step {} would send \"{}\", with a row for each single sample", step, field.name));
    }
    if (field.content == Content::kStatistics && least_samples() > 1) {
      rules_.refuse(
          kLeastSamples,
          fmt::format("the step {} would send \"{}\", a sum over all rows from which no class can be held back", step,
                      field.name));
    }
    bytes += field.most_scalars() * bytes_per_value(field.dtype);
  }
  check_bytes("the step " + step, bytes, 0);
}

void Policy::check_protection(const Protection& protection) const {
  if (rules_[kMasks] && !protection.masks) rules_.refuse(kMasks, "the config does not set privacy.secure_aggregation");
  if (least_samples() > 1 && (protection.noise || protection.masks)) {
    rules_.refuse(kLeastSamples, "prototypes cannot be held back from under noise or masks");
  }
  const bool capped = rules_.given(kTotalEpsilon);
  if (!rules_.given(kEpsilon) && !capped) return;
  if (!protection.epsilon) rules_.refuse(capped ? kTotalEpsilon : kEpsilon, "the config sets no privacy.epsilon");
  if (rules_.given(kEpsilon) && *protection.epsilon > rules_[kEpsilon])
    rules_.refuse(kEpsilon, fmt::format("privacy.epsilon is {}", *protection.epsilon));
  if (capped && protection.unit == "site")
    rules_.refuse(kTotalEpsilon, "only studies whose privacy.unit is record or group are added up");
  const std::string least = rules_.given(kUnit) ? rules_[kUnit] : (capped ? "record" : "site");
  if (std::ranges::find(kUnitNames, protection.unit) > std::ranges::find(kUnitNames, least)) {
    rules_.refuse(
        rules_.given(kUnit) ? static_cast<const Declaration&>(kUnit) : kEpsilon,
        fmt::format(R"(the study protects each {0}, which is less than a {1}. privacy_unit = "{0}" would allow that)",
                    protection.unit, least));
  }
  if (protection.shared_noise && !rules_[kTrustShared])
    rules_.refuse(kTrustShared, "under masks this site would add only its share of the noise");
  if (protection.delta > rules_[kDelta]) rules_.refuse(kDelta, fmt::format("privacy.delta is {}", protection.delta));
  if (protection.noise_at_server && !rules_[kTrustServer])
    rules_.refuse(kTrustServer, "the config leaves the noise to the server");
}

std::optional<double> Policy::total_epsilon() const {
  return rules_.given(kTotalEpsilon) ? std::optional(rules_[kTotalEpsilon]) : std::nullopt;
}

double Policy::delta() const { return rules_[kDelta]; }

std::filesystem::path Policy::budget_folder() const { return folder_ / rules_[kBudgetFolder]; }

void Policy::check_total(double so_far, double with_this_study) const {
  if (with_this_study <= total_epsilon().value_or(with_this_study)) return;
  rules_.refuse(kTotalEpsilon,
                fmt::format("this site's other studies have spent ε = {:.3g}, and with this one that would be {:.3g}",
                            so_far, with_this_study));
}

bool Policy::requires_masks() const { return rules_[kMasks]; }

bool Policy::releases(Unmasked what) const {
  return has(rules_[kMaySendUnmasked], kUnmaskedNames[static_cast<size_t>(what)]);
}

void Policy::require_release(Unmasked what, std::string_view why) const {
  if (releases(what)) return;
  rules_.refuse(kMaySendUnmasked,
                fmt::format("{}. \"{}\" would allow that", why, kUnmaskedNames[static_cast<size_t>(what)]));
}

int64_t Policy::least_cell_count() const { return rules_[kLeastCellCount]; }

void Policy::check_bytes(const std::string& label, int64_t bytes, int64_t sent) const {
  if (rules_[kMessageBytes] > 0 && bytes > rules_[kMessageBytes]) {
    rules_.refuse(kMessageBytes, fmt::format("{} would send {} bytes at once", label, with_commas(bytes)));
  }
  if (rules_[kTotalBytes] > 0 && sent + bytes > rules_[kTotalBytes]) {
    rules_.refuse(kTotalBytes, fmt::format("{} bytes have left this site, and {} would send {} more", with_commas(sent),
                                           label, with_commas(bytes)));
  }
}

int64_t Policy::least_samples() const { return rules_[kLeastSamples]; }

Arrays Policy::without_rare_prototypes(Arrays upload, const Schema& schema, std::span<const int64_t> histogram) const {
  std::vector<bool> rare;
  for (const int64_t samples : histogram) rare.push_back(samples > 0 && samples < least_samples());
  Schema prototypes = schema;
  std::erase_if(prototypes, [](const Field& field) { return field.content != Content::kPrototypes; });
  if (upload.empty() || prototypes.empty() || std::ranges::count(rare, true) == 0) return upload;

  for (const Field& labels : schema) {
    if (labels.content != Content::kLabels && labels.content != Content::kCounts) continue;
    if (labels.shape.size() != 1) continue;
    if (labels.content == Content::kLabels && labels.dtype == DType::kInt64 && has_rows(labels) &&
        std::ranges::all_of(prototypes, has_rows)) {
      return drop_rows(std::move(upload), schema, labels, rare);
    }
    const auto by_class = [&](const Field& field) { return is_by_class(field, rare.size()); };
    if (by_class(labels) && std::ranges::all_of(prototypes, by_class))
      return clear_rows(std::move(upload), schema, rare);
  }
  return {};
}

}  // namespace medley
