#include "data/sources/targets.h"

#include <cmath>
#include <limits>

#include "data/tables/spellings.h"
#include "formats/tables/cells.h"

namespace medley {

std::optional<double> flag_in(std::string_view cell, char decimal) {
  if (const std::optional<double> number = number_in(cell, decimal))
    return *number == 0 || *number == 1 ? number : std::nullopt;
  const std::string word = folded(cell);
  if (is_listed(word, " true yes y ")) return 1;
  return is_listed(word, " false no n ") ? std::optional(0.0) : std::nullopt;
}

void set_targets(Tags& row, const std::vector<std::string_view>& cells, const Names& names, char decimal,
                 const Reading& reading) {
  const Spellings spellings(reading);
  for (size_t i = 0; i < cells.size(); ++i) {
    if (spellings.is_missing_number(cells[i], decimal)) continue;
    const auto refusal = [&](std::string_view why) {
      return InputError(R"({}: "{:.40}" in "{}" {}. Mend it, or add it to data.missing)", row.place.name(), cells[i],
                        names[i], why);
    };
    const bool event = reading.task == TaskKind::kSurvival && i == 1;
    const bool flag = event || reading.task == TaskKind::kMultilabel;
    const std::optional<double> value = flag ? flag_in(cells[i], decimal) : number_in(cells[i], decimal);
    if (!value && event) throw refusal("is not an event, which is 1, or 0 for a time that is censored");
    if (!value) throw refusal(flag ? "is not 0 or 1, as each of data.labels must be" : "is not a number");
    if (std::abs(*value) > std::numeric_limits<float>::max()) throw refusal("is too large");
    if (reading.task == TaskKind::kSurvival && *value < 0) throw refusal("is a negative time");
    row.targets.push_back(*value);
  }
  if (row.targets.size() < cells.size()) row.targets.clear();
}

void collect_targets(RawSamples& records) {
  const Reading& reading = records.preparation.reading;
  Dataset& data = records.data;
  if (data.class_names.empty()) data.class_names = reading.output_names();
  const int64_t width = reading.task == TaskKind::kSurvival ? 2 : std::ssize(data.class_names);
  data.task = reading.task;
  data.classes = std::ssize(data.class_names);
  data.labels.assign(records.tags.size(), 0);
  data.targets = Array(DType::kFloat64, {data.size(), width});
  auto out = data.targets.values<double>().begin();
  for (Tags& row : records.tags) {
    row.targets.resize(width, std::numeric_limits<double>::quiet_NaN());
    out = std::ranges::copy(std::exchange(row.targets, {}), out).out;
  }
}

}  // namespace medley
