#include "report/comparison/comparison_verdict.h"

#include <algorithm>

#include "core/text.h"
#include "report/wording.h"

namespace medley::report {
namespace {

using Tone = Verdict::Tone;

// An arm with its paired difference from training alone, signed so that more is better.
struct Rival {
  const Arm* arm;
  Estimate gain;

  bool wins() const { return gain.clear() && gain.mean > 0; }
  bool loses() const { return gain.clear() && gain.mean < 0; }
};

class Judge {
 public:
  Judge(const Group& group, const Basis& basis) : group_(group), basis_(basis) {
    for (const Arm& arm : group.arms) {
      std::optional gap = group.from_baseline(arm);
      if (!gap || arm.role == Arm::Role::kCandidate) continue;  // Test data may not choose among a method's settings.
      gap->mean = basis.measure.gain(gap->mean);
      rivals_.push_back({&arm, *gap});
    }
    // A clear gain ranks above a larger one that may be noise.
    std::ranges::stable_sort(rivals_, std::greater(),
                             [](const Rival& rival) { return std::pair(rival.wins(), rival.gain.mean); });
  }

  Verdict verdict() const {
    if (rivals_.empty()) return unpaired();
    const Rival& best = rivals_.front();
    Verdict verdict = headline(best);
    if (const std::vector<std::string> idle = no_better_than_guessing();
        std::ranges::find(idle, best.arm->label()) != idle.end()) {
      verdict.tone = Tone::kBad;
      verdict.headline += fmt::format(" But {} is no more accurate than the majority guess.", best.arm->label());
    }
    for (const std::string& reason : {scores(best), others(), clients(best), guess()}) {
      if (!reason.empty()) verdict.reasons.push_back(reason);
    }
    return verdict;
  }

 private:
  Verdict unpaired() const {
    std::vector<std::string> scored;
    for (const Arm& arm : group_.arms) {
      if (const std::optional score = arm.score()) scored.push_back(arm.label() + ' ' + percent(score->mean));
    }
    if (scored.empty()) return {.headline = "There is no result yet."};
    const bool untuned = std::ranges::count(group_.arms, Arm::Role::kCandidate, &Arm::role) > 0 &&
                         std::ranges::count(group_.arms, Arm::Role::kTuned, &Arm::role) == 0;
    return {.headline = untuned ? "Without validation data, no setting can be chosen to set against training alone."
                                : "No method can be set against training alone so far.",
            .reasons = {fmt::format("{}: {}.", capitalised(basis_.words()), list_of(scored)), guess()}};
  }

  Verdict headline(const Rival& best) const {
    const std::string name = best.arm->label();
    const std::string size = points(best.gain.mean);
    if (best.wins()) {
      const std::string of = basis_.words() == kAccuracy.words ? "" : " of " + basis_.words();
      return {Tone::kGood, fmt::format("Joining helped: {} beats training alone by {}{}.", name, size, of)};
    }
    if (std::ranges::all_of(rivals_, &Rival::loses)) {
      return {Tone::kBad, fmt::format("Joining did not help: training alone beats {}.",
                                      rivals_.size() == 1 ? name : "every method here")};
    }
    if (best.gain.trials > 1) return {Tone::kNeutral, "No method clearly beats training alone."};
    if (best.gain.mean <= 0) return {Tone::kNeutral, "No method beat training alone, on one seed."};
    return {Tone::kNeutral, fmt::format("{} is {} ahead of training alone, but on one seed only.", name, size)};
  }

  static std::string mean_of(const Arm& arm) { return percent(arm.score().value_or(Estimate()).mean); }

  std::string scores(const Rival& best) const {
    const std::string text = fmt::format("{} is {} alone, and {} with {}{}.", capitalised(basis_.words()),
                                         mean_of(group_.arms.front()), mean_of(*best.arm), best.arm->label(),
                                         rivals_.size() > 1 && !best.wins() ? ", the best of the others" : "");
    if (best.gain.trials == 1) return text + " One seed cannot tell a difference from noise; --seeds 5 would say more.";
    std::string doubt = best.gain.clear() ? "" : ", so the difference may be noise";
    if (best.wins() && rivals_.size() > 1) {
      doubt = fmt::format(", with no allowance for picking the best of {}", rivals_.size());
    }
    return fmt::format("{} Over {} seeds, the gain is between {:+.1f} and {:+.1f} points (95% interval){}.", text,
                       best.gain.trials, 100 * best.gain.low(), 100 * best.gain.high(), doubt);
  }

  std::string others() const {
    std::vector<std::string> ahead;
    std::vector<std::string> behind;
    std::vector<std::string> level;
    for (const Rival& rival : std::span(rivals_).subspan(1)) {
      if (rival.gain.trials < 2) continue;
      (rival.wins() ? ahead : rival.loses() ? behind : level).push_back(rival.arm->label());
    }
    std::vector<std::string> sentences;
    if (!ahead.empty()) {
      const std::optional lead = difference(*rivals_[0].arm, *rivals_[1].arm);
      sentences.push_back(fmt::format("Also clearly better than training alone: {}.", list_of(ahead)));
      if (lead && !lead->clear()) {
        sentences.push_back(fmt::format("The gap between {} and {} may be noise.", rivals_[0].arm->label(), ahead[0]));
      }
    }
    if (!level.empty()) sentences.push_back(fmt::format("Within noise of training alone: {}.", list_of(level)));
    if (!behind.empty()) sentences.push_back(fmt::format("Clearly worse than training alone: {}.", list_of(behind)));
    return fmt::to_string(fmt::join(sentences, " "));
  }

  std::string clients(const Rival& best) const {
    std::vector<std::pair<double, int64_t>> gains;
    int64_t ahead = 0;
    int64_t clearly = 0;
    for (const auto& [client, gap] : client_differences(*best.arm, group_.arms.front())) {
      if (gains.emplace_back(basis_.measure.gain(gap.mean), client).first <= 0) continue;
      ++ahead;
      clearly += gap.clear() ? 1 : 0;
    }
    if (gains.size() < 2) return "";
    const auto [least, who] = std::ranges::min(gains);
    const std::string beyond_noise = fmt::format(", {} of them clearly", clearly == 0 ? "none" : with_commas(clearly));
    std::string text =
        fmt::format("With {}, {} of {} clients come out ahead{}.", best.arm->label(), with_commas(ahead),
                    with_commas(std::ssize(gains)), ahead > 0 && best.gain.trials > 1 ? beyond_noise : "");
    if (least >= 0) return text;
    return fmt::format("{} The largest loss is {}, for {}.", text, points(least), group_.info.client_label(who));
  }

  std::vector<std::string> no_better_than_guessing() const {
    std::vector<std::string> labels;
    for (const Arm* arm : group_.contenders()) {
      const std::optional accuracy = arm->figure(kAccuracy);
      const std::optional guess = arm->figure(&RunSummary::majority_accuracy);
      if (accuracy && guess && accuracy->mean <= guess->mean) labels.push_back(arm->label());
    }
    return labels;
  }

  std::string guess() const {
    const std::optional score = group_.majority_guess();
    if (!score) return "The majority guess is not known.";
    const std::vector<std::string> idle = no_better_than_guessing();
    return fmt::format("Always guessing a client's commonest class gives {} accuracy{}.", percent(score->mean),
                       idle.empty() ? "" : fmt::format(", which {} did not beat", list_of(idle)));
  }

  const Group& group_;
  const Basis& basis_;
  std::vector<Rival> rivals_;  // the best first
};

Verdict across_groups(const Comparison& comparison) {
  constexpr size_t kMostListed = 12;
  Verdict verdict;
  size_t helped = 0;
  size_t harmed = 0;
  for (const Group& group : comparison.groups) {
    const Verdict own = Judge(group, comparison.basis).verdict();
    helped += own.tone == Tone::kGood ? 1 : 0;
    harmed += own.tone == Tone::kBad ? 1 : 0;
    if (verdict.reasons.size() < kMostListed) {
      verdict.reasons.push_back(fmt::format("With {} — {}", in_words(group.shared), own.headline));
    }
  }
  const size_t all = comparison.groups.size();
  if (all > kMostListed) verdict.reasons.push_back(fmt::format("The table has {} more settings.", all - kMostListed));
  verdict.tone = helped == all ? Tone::kGood : harmed == all ? Tone::kBad : Tone::kNeutral;
  verdict.headline = helped == 0 ? fmt::format("None of the {} settings shows clearly that joining helps.", all)
                                 : fmt::format("Joining clearly helped in {} of {} settings.", helped, all);
  return verdict;
}

}  // namespace

Verdict comparison_verdict(const Comparison& comparison) {
  Verdict verdict = comparison.groups.size() == 1 ? Judge(comparison.groups.front(), comparison.basis).verdict()
                                                  : across_groups(comparison);
  if (!comparison.leaks.empty()) {
    verdict.tone = Tone::kBad;
    verdict.headline += " The scores may be too good, because of a likely leak.";
  }
  const std::vector<std::string> caveats = comparison.caveats();
  verdict.reasons.insert(verdict.reasons.begin(), caveats.begin(), caveats.end());
  std::ranges::copy(comparison.unlike_defaults(), std::back_inserter(verdict.reasons));
  return verdict;
}

}  // namespace medley::report
