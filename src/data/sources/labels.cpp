#include "data/sources/labels.h"

#include <cmath>
#include <map>
#include <ranges>
#include <set>
#include <unordered_map>

#include "core/text.h"
#include "data/tables/spellings.h"
#include "data/tables/task_guess.h"
#include "formats/tables/cells.h"
#include "medley/errors.h"

namespace medley {
namespace {

using Ids = std::unordered_map<std::string, int64_t>;

// "1-4" stands for itself, and for 1, 2, 3 and 4.
Names labels_meant_by(std::string_view word, const Spellings& spellings) {
  Names labels{spellings.label_key(word)};
  const size_t dash = word.find('-', 1);
  if (dash == std::string_view::npos) return labels;
  const std::optional<double> low = number_in(trimmed(word.substr(0, dash)));
  const std::optional<double> high = number_in(trimmed(word.substr(dash + 1)));
  if (!low || !high || *high - *low > kMaxClasses) return labels;
  for (int step = 0; *low + step <= *high && step <= kMaxClasses; ++step) labels.push_back(fmt::to_string(*low + step));
  return labels;
}

struct Merges {
  Names classes;
  std::unordered_map<std::string, std::string> class_of;
};

Merges merges_in(const Names& rules, const Spellings& spellings) {
  Merges merges;
  for (const std::string_view rule : rules) {
    const size_t equals = rule.find('=');
    const std::string name(trimmed(rule.substr(0, equals)));
    if (equals == std::string_view::npos || name.empty() || equals + 1 == rule.size())
      throw InputError(R"(data.merge: "{}" should read like "ill = 1, 2" or "ill = 1-4")", rule);
    merges.classes.push_back(name);
    for (const auto word : std::views::split(rule.substr(equals + 1), ',')) {
      for (const std::string& label : labels_meant_by(trimmed({word.begin(), word.end()}), spellings)) {
        if (merges.class_of.emplace(label, name).first->second != name)
          throw InputError("data.merge puts the label {} in two classes", label);
      }
    }
  }
  return merges;
}

// The classes so far, by their keys.
class Classes {
 public:
  Classes(Reading& reading, const Distinct& labels)
      : names_(reading.classes), spellings_(reading), merges_(merges_in(reading.merge, spellings_)) {
    for (const std::string& name : names_) {
      if (!ids_.emplace(spellings_.label_key(name), ids_.size()).second)
        throw InputError("data.classes names \"{}\" twice; data.verbatim = true would tell its spellings apart", name);
    }
    if (names_.empty()) std::ranges::for_each(merges_.classes, [&](const std::string& name) { add(name); });
    for (const std::string& label : labels.names) found_.insert(spellings_.label_key(label));
  }

  void add(const std::string& name) {
    if (ids_.emplace(spellings_.label_key(name), ids_.size()).second) names_.push_back(name);
  }

  // A config may say 1 for the label 01, unless the data has both.
  std::string name_for(const std::string& label) const {
    Names keys{spellings_.label_key(label)};
    if (const auto number = Spellings::shortest_number(label); number && !found_.contains(*number))
      keys.push_back(*number);
    for (const std::string& key : keys) {
      if (const auto merged = merges_.class_of.find(key); merged != merges_.class_of.end()) return merged->second;
      if (const auto id = ids_.find(key); id != ids_.end()) return names_[id->second];
    }
    return label;
  }

  int64_t id_of(const std::string& name) const {
    const auto id = ids_.find(spellings_.label_key(name));
    return id == ids_.end() ? -1 : id->second;
  }

 private:
  Names& names_;
  Spellings spellings_;
  Merges merges_;
  Ids ids_;
  std::set<std::string> found_;
};

void warn_of_equal_numbers(RawSamples& records) {
  std::map<std::string, std::string> by_value;
  for (const std::string& name : records.preparation.reading.classes) {
    const std::optional<std::string> number = Spellings::shortest_number(name);
    if (!number || by_value.try_emplace(*number, name).second) continue;
    return records.warn(
        fmt::format("the labels {} and {} are two classes, since they are written differently; "
                    "data.merge would join them",
                    by_value[*number], name));
  }
}

}  // namespace

Distinct distinct(const RawSamples& records, std::string Tags::* tag) {
  const std::vector<Tags>& tags = records.tags;
  const Spellings keys(records.preparation.reading);
  Ids first_rows;
  for (int64_t row = 0; row < std::ssize(tags); ++row) first_rows.try_emplace(tags[row].*tag, row);
  first_rows.erase("");
  std::map<std::string, Names, decltype(&comes_before)> spellings(comes_before);
  for (const auto& [spelling, row] : first_rows) spellings[keys.label_key(spelling)].push_back(spelling);

  Distinct found;
  Ids ids{{"", -1}};
  for (auto& [key, all] : spellings) {
    std::ranges::sort(all);
    for (const std::string& spelling : all) ids[spelling] = std::ssize(found.names);
    found.names.push_back(number_in(key) ? key : all.front());
    found.first.push_back(first_rows[all.front()]);
    if (all.size() > 1) found.merged.push_back(all);
  }
  found.ids.reserve(tags.size());
  for (const Tags& row : tags) found.ids.push_back(ids[row.*tag]);
  return found;
}

void tell_of_merged(const Names& spellings, std::string_view what, RawSamples& records) {
  const Reading& reading = records.preparation.reading;
  Names quoted;
  for (const std::string& spelling : spellings) quoted.push_back(fmt::format("\"{:.40}\"", spelling));
  const bool one_number = reading.rules > 1 && is_number(spellings.front());
  records.say(reading.needs_labels() && !reading.verbatim && !one_number,
              fmt::format("in {}, {} are taken for one value; data.verbatim = true would keep them apart", what,
                          first_few(quoted, 3)));
}

Names clear_missing_labels(RawSamples& records) {
  const Reading& reading = records.preparation.reading;
  const Spellings spellings(reading);
  std::set<std::string> labels;
  for (const Tags& row : records.tags) labels.insert(row.label);
  std::set<std::string> listed;
  for (const std::string& name : reading.classes) listed.insert(spellings.label_key(name));
  for (const auto& [key, name] : merges_in(reading.merge, spellings).class_of) listed.insert(key);

  const bool numbers =
      std::ranges::all_of(labels, [](const std::string& label) { return is_blank_number(label) || is_number(label); });
  const auto is_mark = [&](const std::string& label) {
    const bool sign = label.starts_with('-') && labels.contains("+");
    return !reading.verbatim.value_or(false) && is_blank_number(label) && !is_blank(label) && !sign &&
           (numbers || lower_case(label) != "none");
  };
  std::set<std::string> missing;
  std::set<std::string> marks;  // those that may be classes too
  for (const std::string& label : labels) {
    if (label.empty() || (reading.rules > 1 && listed.contains(spellings.label_key(label)))) continue;
    if (spellings.is_blank_word(label)) {
      missing.insert(label);
    } else if (reading.rules > 1 && (is_mark(label) || spellings.is_declared_missing(label))) {
      marks.insert(label);
    }
  }
  // With 0 in data.missing, or with x and - for yes and no, a single class would be left.
  labels.erase("");
  if (labels.size() != 2 || marks.size() != 1 || !missing.empty() || !reading.classes.empty()) {
    missing.merge(marks);
  } else {
    records.note(
        fmt::format("the label \"{}\" is a class and not a missing value, since there is only one other; "
                    "data.classes would decide that",
                    *marks.begin()));
  }
  for (Tags& row : records.tags) {
    if (!missing.empty() && missing.contains(row.label)) row.label.clear();
  }
  return {missing.begin(), missing.end()};
}

void refuse_classes(const std::string& file) {
  throw PastLimit("{} has more different labels than the limit of {} classes. Is data.label right?", file,
                  with_commas(kMaxClasses));
}

void refuse_clients(const std::string& file) {
  throw PastLimit("{} names more clients than the limit of {}", file, with_commas(kMaxClients));
}

void check_labels(const Distinct& labels, const RawSamples& records) {
  const std::vector<Tags>& tags = records.tags;
  if (std::ssize(labels.names) > kMaxClasses) refuse_classes(*tags.front().place.file);
  constexpr size_t kMostGrades = 20;
  for (size_t i = 0; i < labels.names.size() && labels.names.size() > kMostGrades; ++i) {
    const double number = number_in(labels.names[i]).value_or(0);
    if (number == std::floor(number)) continue;
    throw InputError(
        "{}: the label {} looks like a measurement. To predict it, set data.task = \"regression\"; or is data.label "
        "wrong?",
        tags[labels.first[i]].place.name(), labels.names[i]);
  }
}

std::vector<int64_t> classes_of(RawSamples& records) {
  Reading& reading = records.preparation.reading;
  Distinct labels = distinct(records, &Tags::label);
  const bool named = !reading.classes.empty();
  Classes classes(reading, labels);
  if (!named && reading.needs_labels()) check_labels(labels, records);
  if (!named && reading.needs_labels() && reading.merge.empty() && are_measurements(labels.names)) {
    records.warn(fmt::format(
        R"(the labels are {} different numbers, and each is taken for a class. If they are amounts or times, set )"
        R"(data.task = "regression" or "survival"; if they are classes, list them in data.classes)",
        with_commas(std::ssize(labels.names))));
  }

  std::vector<int64_t> class_of;
  for (size_t i = 0; i < labels.names.size(); ++i) {
    const std::string name = classes.name_for(labels.names[i]);
    if (reading.needs_labels() && (!named || std::ssize(reading.classes) < reading.most_classes)) classes.add(name);
    class_of.push_back(classes.id_of(name));
    if (class_of.back() >= 0 || !reading.needs_labels()) continue;
    throw InputError(
        "{}: the label \"{:.80}\" is not one of data.classes; the nearest is \"{}\". Add it there or to data.merge, "
        "or leave room for it with data.max_classes",
        records.tags[labels.first[i]].place.name(), name, nearest(name, reading.classes));
  }
  if (!labels.merged.empty()) tell_of_merged(labels.merged.front(), "the labels", records);
  if (!named) warn_of_equal_numbers(records);
  for (int64_t& id : labels.ids) id = id < 0 ? -1 : class_of[id];
  return std::move(labels.ids);
}

void warn_of_lone_labels(RawSamples& records) {
  constexpr size_t kRowsForEachClass = 5;
  const std::vector<int64_t>& labels = records.data.labels;
  const Names& classes = records.preparation.reading.classes;
  std::vector<int64_t> counts(classes.size());
  for (const int64_t label : labels) ++counts[label];
  const auto lone = std::ranges::find(labels, 1, [&](int64_t label) { return counts[label]; });
  if (lone == labels.end() || labels.size() < kRowsForEachClass * classes.size()) return;
  records.warnings.push_back(fmt::format("{} is the only sample of the class \"{:.80}\". Is its label misspelt?",
                                         records.tags[lone - labels.begin()].place.name(), classes[*lone]));
}

}  // namespace medley
