#include "data/tables/task_guess.h"

#include <cmath>
#include <set>

#include "core/text.h"
#include "data/sources/targets.h"
#include "data/tables/column_names.h"
#include "data/tables/column_profile.h"
#include "formats/tables/cells.h"

namespace medley {
namespace {

bool has_listed_word(const std::string& name, std::string_view list) {
  return std::ranges::any_of(words_of_name(name), [&](const std::string& word) { return is_listed(word, list); });
}

class TaskGuesser {
 public:
  TaskGuesser(const std::vector<TableFile>& tables, RawSamples& records)
      : tables_(tables), records_(records), reading_(records.preparation.reading) {
    for (const Column& column : tables.front().columns) names_.push_back(column.name);
  }

  void guess() {
    if (reading_.task_is_open) recognise();
    if (reading_.task == TaskKind::kSurvival) {
      if (reading_.time.empty()) reading_.time = choose(times(), "--time", "the time to the event or to censoring");
      if (reading_.event.empty()) reading_.event = choose(events(), "--event", "1 for an event and 0 for censoring");
    } else if (reading_.task == TaskKind::kMultilabel && reading_.labels.empty()) {
      reading_.labels = label_columns();
      if (reading_.labels.empty())
        throw InputError("{}: which columns hold the labels? Name each with --label", tables_.front().where);
    } else if (reading_.task == TaskKind::kRegression && reading_.label.empty()) {
      const std::string usual = usual_label(names_);
      reading_.label = choose(usual.empty() ? Names() : Names{usual}, "--label", "the number to predict");
    }
  }

 private:
  void recognise() {
    const std::string label = reading_.label.empty() ? usual_label(names_) : reading_.label;
    const bool timed = !times().empty() && !events().empty();
    if (label.empty() && timed) {
      become(TaskKind::kSurvival, "survival", "it has a column of times and one of events");
    } else if (label.empty() && !label_columns().empty()) {
      become(TaskKind::kMultilabel, "multilabel", "a row can have a 1 in several of " + first_few(label_columns(), 3));
    } else if (!label.empty() && reading_.merge.empty() && reading_.classes.empty() &&
               are_measurements(values_of(label))) {
      if (timed && std::ranges::count(times(), tables_.front().at(label, "data.label").name) > 0) {
        throw InputError(
            "column \"{0}\" seems to hold times, and \"{1}\" to say which ended in an event. For survival, give --time "
            "{2} --event {3}. If no time is censored, give --task regression",
            label, events().front(), shell_word(label), shell_word(events().front()));
      }
      reading_.label = label;
      become(TaskKind::kRegression, "regression", fmt::format("column \"{}\" holds measurements", label));
    }
  }

  void become(TaskKind task, std::string_view name, const std::string& why) {
    reading_.task = task;
    records_.note(fmt::format("data.task is \"{}\", since {}; --task would choose another", name, why));
  }

  std::string choose(const Names& candidates, std::string_view flag, std::string_view what) {
    if (candidates.size() != 1) {
      throw InputError("{}: which column holds {}? Name it with {}{}", tables_.front().where, what, flag,
                       candidates.empty() ? "" : ". It could be " + first_few(candidates));
    }
    records_.note(
        fmt::format("column \"{}\" is taken to hold {}; {} would name another", candidates.front(), what, flag));
    return candidates.front();
  }

  Names values_of(const std::string& name) const {
    std::set<std::string, std::less<>> values;
    for (const TableFile& table : tables_) {
      const Column& column = table.at(name, "data.label");
      for (size_t row = 0; row < table.rows() && std::ssize(values) <= kMaxClasses; ++row) {
        if (is_blank_number(column[row])) continue;
        const std::optional<double> number = number_in(column[row], table.decimal);
        if (!number || (column[row].size() > 1 && column[row][0] == '0' && std::abs(*number) >= 1))
          return {};  // a code
        values.insert(fmt::to_string(*number));
      }
    }
    return {values.begin(), values.end()};
  }

  // The rows that have a 1, unless a cell is neither 0 nor 1.
  std::optional<std::vector<bool>> flags_in(const std::string& name) const {
    const TableFile& table = tables_.front();
    const Column& column = table.at(name, "").numbers();
    std::vector<bool> flags(table.rows());
    for (size_t row = 0; row < table.rows(); ++row) {
      const std::optional<double> flag = is_blank_number(column[row]) ? 0 : flag_in(column[row], table.decimal);
      if (!flag) return std::nullopt;
      flags[row] = *flag == 1;
    }
    return flags;
  }

  Names times() const {
    Names found;
    std::ranges::copy_if(names_, std::back_inserter(found), [&](const std::string& name) {
      const bool named = is_listed(folded(name), " t td tte os ") ||
                         has_listed_word(name, " time days weeks months duration futime survival surv followup ");
      if (!named || std::ranges::any_of(tables_, [&](const TableFile& table) { return table.find(name) == nullptr; }))
        return false;
      const ColumnProfile profile(tables_, name, reading_);
      return profile.is_numeric() && !flags_in(name);
    });
    return found;
  }

  // A column called "censored" is not among them, since its 1 may mean either.
  Names events() const {
    Names found;
    std::ranges::copy_if(names_, std::back_inserter(found), [&](const std::string& name) {
      return (folded(name) == "e" || has_listed_word(name, " event status fustat died dead death deceased relapse ")) &&
             flags_in(name);
    });
    return found;
  }

  // The last columns, if they are numbered flags of one name that are not one-hot.
  Names label_columns() const {
    const auto stem_of = [](const std::string& name) {
      return words_of_name(name.substr(0, name.find_first_of("0123456789_")));
    };
    const std::vector<std::string> stem = stem_of(names_.back());
    if (stem.size() != 1 || !is_listed(stem.front(), " class label labels y target tag outcome finding ")) return {};
    Names found;
    std::vector<int> ones(tables_.front().rows());
    for (const std::string& name : names_) {
      const auto flags = stem_of(name) == stem ? flags_in(name) : std::nullopt;
      if (!flags) continue;
      found.push_back(name);
      std::ranges::transform(ones, *flags, ones.begin(), std::plus{});
    }
    return found.size() > 1 && std::ranges::max(ones) > 1 ? found : Names();
  }

  const std::vector<TableFile>& tables_;
  RawSamples& records_;
  Reading& reading_;
  Names names_;
};

}  // namespace

bool are_measurements(const Names& distinct_labels) {
  if (distinct_labels.size() <= ColumnProfile::kFewValues) return false;
  bool classes = true;
  for (const std::string& label : distinct_labels) {
    const std::optional<double> number = number_in(label);
    if (!number) return false;
    classes &=
        *number == std::floor(*number) && *number >= 0 && *number <= 1.1 * static_cast<double>(distinct_labels.size());
  }
  return !classes;
}

void guess_task(const std::vector<TableFile>& tables, RawSamples& records) {
  if (records.preparation.reading.guesses()) TaskGuesser(tables, records).guess();
}

}  // namespace medley
