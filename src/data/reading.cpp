#include "data/reading.h"

#include <fmt/format.h>

#include <cmath>
#include <set>

#include "data/dictionary/dictionary.h"
#include "data/options.h"
#include "data/reading_options.h"
#include "data/tables/conditions.h"
#include "formats/tables/cells.h"
#include "medley/config.h"

namespace medley {
namespace {

using namespace options;

template <class T>
std::optional<T> if_given(const Config& config, const Option<T>& option) {
  return config.given(option) ? std::optional(config[option]) : std::nullopt;
}

Shape image_size_in(const Config& config) {
  const Numbers& sides = config[kImageSize];
  if (sides.empty()) return {};
  if (sides.size() > 2 || std::ranges::any_of(sides, [](double side) { return side != std::floor(side); }))
    config.refuse(kImageSize, "give a whole number of pixels, or [height, width]");
  return {static_cast<int64_t>(sides.front()), static_cast<int64_t>(sides.back())};
}

std::optional<PixelRange> pixel_range_in(const Config& config) {
  if (!config.given(kPixelRange)) return std::nullopt;
  const Numbers& ends = config[kPixelRange];
  if (ends.size() != 2 || ends[0] + 1 > ends[1] || ends[0] != std::floor(ends[0]) || ends[1] != std::floor(ends[1]))
    config.refuse(kPixelRange, "give two whole numbers, the lower first, as in [0, 4095]");
  return PixelRange{static_cast<int64_t>(ends[0]), static_cast<int64_t>(ends[1])};
}

const Names& folders_in(const Config& config) {
  const Names& parts = config[kFolders];
  const auto count = [&](const char* part) { return std::ranges::count(parts, part); };
  if (!parts.empty() && (count("class") != 1 || count("client") > 1 || count("group") > 1))
    config.refuse(kFolders, "it needs one class, and at most one client and one group");
  return parts;
}

// A key of another task would do nothing.
void refuse_other_tasks_keys(const Config& config) {
  const TaskKind task = task_in(config);
  const auto only_for = [&](bool fits, const Declarations& keys) {
    for (const Declaration* key : keys) {
      if (!fits && config.given(*key))
        config.refuse(*key,
                      fmt::format("it does not apply to data.task = \"{}\"", kTaskNames[static_cast<size_t>(task)]));
    }
  };
  only_for(task == TaskKind::kClassification, {&kPositive, &kClassNames, &kMerge, &kMostClasses});
  only_for(task == TaskKind::kClassification || task == TaskKind::kRegression, {&kLabel});
  only_for(task == TaskKind::kMultilabel, {&kLabels});
  only_for(task == TaskKind::kSurvival, {&kTime, &kEvent});
}

}  // namespace

TaskKind task_in(const Config& config) {
  if (config.given(kTask))
    return static_cast<TaskKind>(std::ranges::find(kTaskNames, config[kTask]) - kTaskNames.begin());
  if (config.given(kTime) || config.given(kEvent)) return TaskKind::kSurvival;
  return config.given(kLabels) ? TaskKind::kMultilabel : TaskKind::kClassification;
}

std::vector<std::pair<std::string, const char*>> Reading::target_columns() const {
  if (task == TaskKind::kSurvival) return {{time, "data.time"}, {event, "data.event"}};
  if (task != TaskKind::kMultilabel) return {{label, "data.label"}};
  std::vector<std::pair<std::string, const char*>> all;
  for (const std::string& name : labels.empty() ? Names{""} : labels) all.emplace_back(name, "data.labels");
  return all;
}

Names Reading::used_columns() const {
  Names named{group, side, images};
  for (const auto& [name, key] : target_columns()) named.push_back(name);
  for (const std::optional<Names>* inputs : {&numeric, &categorical, &text})
    std::ranges::copy(inputs->value_or(Names()), std::back_inserter(named));
  for (const auto& [conditions, key] : {std::pair(&where, "data.where"), {&subgroups, "evaluate.subgroups"}}) {
    for (const std::string& each : *conditions)
      std::ranges::copy(Condition::compares(each) ? Condition(each, key).columns() : Names{each},
                        std::back_inserter(named));
  }
  std::set<std::string> seen{""};
  std::erase_if(named, [&](const std::string& name) { return !seen.insert(folded(name)).second; });
  return named;
}

Names Reading::output_names() const {
  if (!classes.empty()) return classes;  // those of an exported model
  return task == TaskKind::kMultilabel ? labels : Names{task == TaskKind::kSurvival ? event : label};
}

int64_t InputFit::plain_inputs() const {
  int64_t count = std::ssize(mean) + std::ssize(gaps);
  for (const Categories& column : categories) count += std::ssize(column.buckets);
  return count;
}

Reading Reading::from(const Config& config) {
  refuse_other_tasks_keys(config);
  if (config[kChannels] == 2) config.refuse(kChannels, "it is 1 for grey or 3 for colour");
  if (config.given(kWindowStep) && !config.given(kWindow)) config.refuse(kWindowStep, "it needs data.window");
  Reading reading{.rules = if_given(config, kRules).value_or(kNewestRules),
                  .files = config[kFiles],
                  .exclude = config[kExclude],
                  .sides_in_names = if_given(config, kSidesInNames),
                  .folders = folders_in(config),
                  .samples = config[kSamples],
                  .label = config[kLabel],
                  .task = task_in(config),
                  .labels = config[kLabels],
                  .time = config[kTime],
                  .event = config[kEvent],
                  .images = config[kImages],
                  .client = config[kClient],
                  .group = config[kSplitGroup],
                  .side = config[kSide],
                  .id = config[kId],
                  .verbatim = if_given(config, kVerbatim),
                  .classes = config[kClassNames],
                  .merge = config[kMerge],
                  .most_classes = config[kMostClasses],
                  .header = if_given(config, kHeader),
                  .columns = config[kColumns],
                  .skip_lines = if_given(config, kSkipLines),
                  .decimal = config[kDecimal],
                  .missing = config[kMissing],
                  .numeric = if_given(config, kNumeric),
                  .categorical = if_given(config, kCategorical),
                  .text = if_given(config, kText),
                  .ignore = config[kIgnore],
                  .sheet = config[kSheet],
                  .optional = config[kOptional],
                  .dates = config[kDates],
                  .date_format = config[kDateFormat],
                  .where = config[kWhere],
                  .subgroups = config[kSubgroups],
                  .reference = config[kReference],
                  .interactions = config[kInteractions],
                  .length = config[kLength],
                  .vocabulary = config[kVocabulary],
                  .window = config[kWindow],
                  .step = config[config.given(kWindowStep) ? kWindowStep : kWindow],
                  .image_size = image_size_in(config),
                  .channels = config[kChannels],
                  .pixel_range = pixel_range_in(config),
                  .cache = config[kCache]};
  if (!config[kDictionary].empty())
    reading.dictionary = std::make_shared<Dictionary>(Dictionary::read(config.path_of(kDictionary)));
  if (!config[kColumnMapping].empty())
    reading.mapping = std::make_shared<ColumnMapping>(ColumnMapping::read(config.path_of(kColumnMapping)));
  if (config.given(kKind))
    reading.kind = static_cast<Modality>(std::ranges::find(kKindNames, config[kKind]) - kKindNames.begin());
  return reading;
}

void Reading::pin(Config& config) const {
  config.set(kRules, rules);
  if (dictionary) config.set(kDictionary, config.path_of(kDictionary).string());
  if (mapping) config.set(kColumnMapping, config.path_of(kColumnMapping).string());
  if (kind) config.set(kKind, kKindNames[static_cast<size_t>(*kind)]);
  if (!label.empty()) config.set(kLabel, label);
  if (!subgroups.empty()) config.set(kSubgroups, subgroups);
  if (!classes.empty()) config.set(kClassNames, classes);
  // A config's line may hold only so many dots. Without this key, the same columns are found again.
  constexpr int64_t kMostDots = 900;
  if (numeric && std::ranges::count(to_toml(*numeric), '.') < kMostDots) config.set(kNumeric, *numeric);
  if (categorical) config.set(kCategorical, *categorical);
  if (text) config.set(kText, *text);
  if (!image_size.empty()) config.set(kImageSize, Numbers(image_size.begin(), image_size.end()));
  if (channels > 0) config.set(kChannels, channels);
  if (pixel_range)
    config.set(kPixelRange, Numbers{static_cast<double>(pixel_range->low), static_cast<double>(pixel_range->high)});
}

bool has_second_rules(const Config& config) { return !config.given(kRules) || config[kRules] > 1; }

bool scales_at_each_client(const Config& config) {
  return config[kScaling] == Scope::kClient || (config[kScaling] == Scope::kShared && !config[kSendsSurvey]);
}

bool has_robust_errors(const Config& config) { return config.given(kSplitGroup) && has_second_rules(config); }

void keep_stored_rules(Config& config) { config.set_default(kRules, int64_t{1}); }

std::string Place::name() const {
  if (style == Style::kFile) return *file;
  return style == Style::kLine ? fmt::format("{}:{}", *file, number) : fmt::format("{}[{}]", *file, number);
}

std::string Preparation::place_of(int64_t row) const {
  return places ? (*places)[row].name() : fmt::format("sample {}", row);
}

}  // namespace medley
