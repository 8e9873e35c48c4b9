#include "report/class_figures.h"

#include <algorithm>
#include <functional>
#include <set>

#include "core/text.h"
#include "report/wording.h"

namespace medley::report {
namespace {

constexpr size_t kMostClients = 24;
constexpr size_t kMostClasses = 20;

// The `most` entries with the greatest counts, greatest first.
template <class Key>
std::vector<std::pair<Key, int64_t>> largest(std::vector<std::pair<Key, int64_t>> counts, size_t most) {
  std::ranges::stable_sort(counts, std::greater(), &std::pair<Key, int64_t>::second);
  counts.resize(std::min(counts.size(), most));
  return counts;
}

int64_t total_of(const ClassCounts& counts) {
  int64_t total = 0;
  for (const auto& [label, count] : counts) total += count;
  return total;
}

Stack stack_of(const RunInfo& info, int64_t client) {
  const ClassCounts& all = info.clients[client].class_counts;
  ClassCounts shown = largest(all, kPalette);
  if (info.classes <= kPalette) std::ranges::sort(shown);
  Stack stack{.label = info.client_label(client), .text = with_commas(total_of(all))};
  for (const auto& [label, count] : shown) {
    // With more classes than colours, a colour stands for a rank instead.
    const auto colour = static_cast<int>(info.classes <= kPalette ? label : std::ssize(stack.parts));
    stack.parts.push_back(
        {fmt::format("{}: {}", info.class_name(label), with_commas(count)), colour, static_cast<double>(count)});
  }
  if (const int64_t rest = total_of(all) - total_of(shown); rest > 0) {
    stack.parts.push_back({fmt::format("{} more: {}", count_of(std::ssize(all) - std::ssize(shown), "class"), rest),
                           kGrey, static_cast<double>(rest)});
  }
  return stack;
}

std::map<int64_t, int64_t> samples_by_class(const Confusion& confusion) {
  std::map<int64_t, int64_t> samples;
  for (const auto& [classes, count] : confusion) samples[classes.first] += count;
  return samples;
}

}  // namespace

Html class_mix_card(const RunInfo& info, const std::string& note) {
  ClassCounts sizes;
  for (int64_t client = 0; client < std::ssize(info.clients); ++client) {
    sizes.emplace_back(client, total_of(info.clients[client].class_counts));
  }
  if (total_of(sizes) == 0) return {};
  std::string caption = "Each client's training samples by class, and their number.";
  Html entries;
  if (info.classes <= kPalette) {
    for (int label = 0; label < info.classes; ++label) entries += legend_entry(info.class_name(label), label);
  } else {
    caption += fmt::format(" Its {} largest classes come in order of size, and the rest are grey.", kPalette);
  }
  if (sizes.size() > kMostClients) {
    sizes = largest(sizes, sizes.size());
    caption += fmt::format(" Of the {}, {} are shown, evenly spaced from the largest to the smallest.",
                           count_of(std::ssize(sizes), "client"), kMostClients);
  }
  std::vector<Stack> stacks(std::min(sizes.size(), kMostClients));
  for (size_t i = 0; i < stacks.size(); ++i) {
    stacks[i] = stack_of(info, sizes[i * (sizes.size() - 1) / std::max<size_t>(stacks.size() - 1, 1)].first);
  }
  return card("Class mix", legend(entries) + draw(stacks), caption + note);
}

Html confusion_card(const std::string& title, const Confusion& confusion, const RunInfo& info) {
  std::map<int64_t, int64_t> errors;
  for (const auto& [classes, count] : confusion) {
    for (const int64_t label : {classes.first, classes.second}) {
      errors[label] += classes.first == classes.second ? 0 : count;
    }
  }
  std::set<int64_t> shown;
  for (const auto& [label, count] : largest<int64_t>({errors.begin(), errors.end()}, kMostClasses)) shown.insert(label);

  std::map<int64_t, int64_t> samples = samples_by_class(confusion);
  HeatMap map;
  for (const int64_t truth : shown) {
    map.rows.push_back(info.class_name(truth));
    std::vector<std::optional<double>>& row = map.shares.emplace_back();
    if (samples[truth] == 0) continue;
    for (const int64_t guess : shown) {
      const auto cell = confusion.find({truth, guess});
      row.emplace_back(cell == confusion.end() ? 0 : static_cast<double>(cell->second) / samples[truth]);
    }
  }
  map.columns = map.rows;
  std::string caption = "A row is a true class: the percentage of its test samples that were taken for each column.";
  if (errors.size() > shown.size()) {
    caption += fmt::format(" Of {}, these {} are part of the most mistakes.", count_of(std::ssize(errors), "class"),
                           shown.size());
  }
  return card(title, draw(map), caption);
}

Html mistakes_card(const Confusion& confusion, const RunInfo& info) {
  std::vector<std::pair<Confusion::key_type, int64_t>> mistakes;
  for (const auto& [classes, count] : confusion) {
    if (classes.first != classes.second && count > 0) mistakes.emplace_back(classes, count);
  }
  if (mistakes.empty()) return {};
  const std::map<int64_t, int64_t> samples = samples_by_class(confusion);
  Table table({"true class", "taken for", ">samples", ">of the class"});
  for (const auto& [classes, count] : largest(mistakes, 8)) {
    table.add({info.class_name(classes.first), info.class_name(classes.second), with_commas(count),
               percent(static_cast<double>(count) / samples.at(classes.first))});
  }
  return card("The commonest mistakes", as_html(table));
}

std::vector<Point> reliability_curve(const std::vector<ReliabilityBin>& bins) {
  std::vector<Point> curve;
  for (const ReliabilityBin& bin : bins) {
    if (bin.samples < 1) continue;
    const auto [low, high] = wilson_interval(bin.accuracy, static_cast<int64_t>(bin.samples));
    curve.push_back(
        {.x = bin.confidence, .y = bin.accuracy, .below = bin.accuracy - low, .above = high - bin.accuracy});
  }
  return curve;
}

Html calibration_card(std::vector<Series> curves) {
  if (std::ranges::all_of(curves, [](const Series& curve) { return curve.points.empty(); })) return {};
  curves.push_back({.name = "well calibrated", .colour = kGrey, .points = {{0, 0}, {1, 1}}, .dashed = true});
  return card(
      "Calibration", draw(LineChart{.x_title = "confidence", .x = Scale::kShares, .series = std::move(curves)}),
      "How often predictions of each confidence are right. Below the diagonal, a model is surer than it should be.");
}

}  // namespace medley::report
