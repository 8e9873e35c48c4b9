#include "report/comparison/paper_table.h"

#include "report/wording.h"

namespace medley::report {
namespace {

struct Entry {
  const Arm* arm;
  std::optional<Estimate> score;
  std::optional<Estimate> gap;  // from the baseline
  Figure p;
  Figure adjusted;
  bool best = false;

  std::string label() const { return arm->role == Arm::Role::kTuned ? arm->method : arm->label(); }
  const char* stars() const { return adjusted.value_or(1) < 0.01 ? "**" : adjusted.value_or(1) < 0.05 ? "*" : ""; }
};

std::vector<Entry> column_of(const Group& group, const Basis& basis) {
  const std::vector<const Arm*> arms = group.contenders();
  const auto baseline = std::ranges::find_if(
      arms, [&](const Arm* arm) { return arm->method == basis.baseline && arm->role != Arm::Role::kCandidate; });
  std::vector<Entry> entries;
  Numbers p_values;
  Figure best;
  for (const Arm* arm : arms) {
    Entry& entry = entries.emplace_back(arm, arm->score());
    if (baseline != arms.end() && arm != *baseline) entry.gap = difference(*arm, **baseline);
    if (entry.gap) entry.p = paired_p(*entry.gap);
    if (entry.p) p_values.push_back(*entry.p);
    if (entry.score && (!best || basis.measure.gain(entry.score->mean - *best) > 0)) best = entry.score->mean;
  }
  const Numbers adjusted = holm_adjusted(p_values);
  auto next = adjusted.begin();
  for (Entry& entry : entries) {
    if (entry.p) entry.adjusted = *next++;
    entry.best = entry.score && percent_cell(entry.score->mean) == percent_cell(best);  // Those that print alike tie.
  }
  return entries;
}

// "alpha = 0.1", or for a data set its name alone.
std::string heading_of(const Group& group, const Comparison& comparison) {
  Names parts;
  for (const auto& [key, value] : group.shared) {
    const auto name_in = [&](const Group& each) {
      return (fs::path(value_of(each.shared, key)) / "").parent_path().stem().string();
    };
    const auto is_namesake = [&](const Group& other) {
      return value_of(other.shared, key) != value && name_in(other) == name_in(group);
    };
    if (key != "data.path") {
      parts.push_back(fmt::format("{} = {}", key.substr(key.rfind('.') + 1), value));
    } else {
      parts.push_back(std::ranges::any_of(comparison.groups, is_namesake) ? value : name_in(group));
    }
  }
  return parts.empty() ? comparison.data_name : fmt::to_string(fmt::join(parts, ", "));
}

}  // namespace

Table paper_table(const Comparison& comparison) {
  Names headings{"method"};
  Names labels;
  std::vector<std::vector<Entry>> columns;
  for (const Group& group : comparison.groups) {
    headings.push_back('>' + heading_of(group, comparison));
    for (const Entry& entry : columns.emplace_back(column_of(group, comparison.basis))) {
      if (std::ranges::count(labels, entry.label()) == 0) labels.push_back(entry.label());
    }
  }
  Table table(headings);
  for (const std::string& label : labels) {
    Names cells{label};
    std::vector<size_t> bold;
    for (const std::vector<Entry>& column : columns) {
      const auto entry = std::ranges::find(column, label, &Entry::label);
      if (entry != column.end() && entry->best) bold.push_back(cells.size());
      cells.push_back(entry == column.end() ? "-" : percent_cell(entry->score) + entry->stars());
    }
    table.add(cells);
    for (const size_t column : bold) table.embolden_last(column);
  }
  return table;
}

std::string paper_caption(const Comparison& comparison) {
  const int seeds = comparison.groups.front().arms.front().planned;
  std::string text = fmt::format("Test {} in percent", comparison.basis.words());
  if (seeds == 1) {
    text += ", from one seed.";
  } else {
    text += fmt::format(
        ": the mean ± the standard deviation over {} seeds. Stars mark a difference from {} by a two-sided paired "
        "t-test, with Holm's correction within each column: * p < 0.05, ** p < 0.01.",
        seeds, comparison.basis.baseline);
  }
  text += " The best of each column is in bold.";
  Names tuned;
  for (const RunState& run : comparison.runs) {
    const auto is_tuned = [&](const Arm& arm) {
      return arm.method == run.listed.method && arm.role == Arm::Role::kTuned;
    };
    if (std::ranges::none_of(comparison.groups.front().arms, is_tuned)) continue;
    for (const auto& [key, value] : run.listed.own) {
      if (std::ranges::count(tuned, key) == 0) tuned.push_back(key);
    }
  }
  if (!tuned.empty()) text += fmt::format(" For each method and seed, validation data chose {}.", list_of(tuned));
  for (const std::string& caveat : comparison.caveats()) text += ' ' + caveat;
  return text;
}

Table paper_data(const Comparison& comparison) {
  const auto plain = [](Figure figure) { return figure ? fmt::format("{:.12g}", *figure) : ""; };
  Table table({"setting", "method", "seeds", "mean", "deviation", "baseline", "difference", "p", "holm_p"});
  for (const Group& group : comparison.groups) {
    for (const Entry& entry : column_of(group, comparison.basis)) {
      const Estimate score = entry.score.value_or(Estimate());
      table.add({in_words(group.shared), entry.label(), std::to_string(score.trials),
                 score.trials > 0 ? plain(score.mean) : "", score.trials > 1 ? plain(score.deviation) : "",
                 comparison.basis.baseline, entry.gap ? plain(entry.gap->mean) : "", plain(entry.p),
                 plain(entry.adjusted)});
    }
  }
  return table;
}

}  // namespace medley::report
