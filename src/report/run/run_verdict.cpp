#include <algorithm>

#include "core/text.h"
#include "report/measures.h"
#include "report/run/gain.h"
#include "report/run/other_tasks.h"
#include "report/run/run_sections.h"
#include "report/wording.h"

namespace medley::report {
namespace {

Verdict so_far(const RunFiles& run) {
  const std::string method = run.setting("method.name");
  if (run.history.rounds == 0) return {.headline = method + " has not finished its first round."};
  Verdict verdict{.headline =
                      fmt::format("{} has done {} of {} rounds.", method, run.history.rounds, run.setting("rounds"))};
  if (!run.history.evaluated.empty()) {
    const LoggedRound& last = run.history.evaluated.back();
    if (const std::optional accuracy = last.line.scores.test.accuracy) {
      verdict.reasons.push_back(fmt::format("Test accuracy was {} after round {}.", percent(accuracy), last.round));
    }
  }
  verdict.reasons.emplace_back("If the run was stopped, medley resume takes it on from its last checkpoint.");
  return verdict;
}

// Clients that are all scored on the common test set do not make it any larger.
int64_t distinct_test_samples(const RunFiles& run) {
  int64_t sum = 0;
  int64_t most = 0;
  for (const ClientResult& client : run.summary.clients) {
    const int64_t samples = client.test_samples;
    sum += samples;
    most = std::max(most, samples);
  }
  sum = std::max(sum, run.summary.test_samples);
  return run.setting("split.test_fraction") == "0" && std::to_string(most) == run.setting("split.common_test") ? most
                                                                                                               : sum;
}

void hold_against_guess(const RunFiles& run, double accuracy, Verdict& verdict) {
  const int64_t samples = std::max<int64_t>(distinct_test_samples(run), 1);
  const auto [low, high] = wilson_interval(accuracy, samples);
  if (const std::optional guess = run.summary.majority_accuracy) {
    if (low > *guess) {
      verdict.tone = Verdict::Tone::kGood;
      verdict.headline += fmt::format(", {} above the majority guess", points(accuracy - *guess));
    } else if (accuracy > *guess) {
      verdict.headline += ", which is not clearly above the majority guess";
    } else {
      verdict.tone = Verdict::Tone::kBad;
      verdict.headline += ", no better than the majority guess";
    }
    verdict.reasons.push_back(fmt::format(
        "Always answering with a client's commonest class, with no model at all, scores {}.", percent(guess)));
  }
  verdict.reasons.push_back(
      fmt::format("With {}, the true accuracy could be anywhere from {} to {} (95% interval), and another seed would "
                  "give another result.",
                  count_of(samples, "test sample"), percent(low), percent(high)));
}

void describe_clients(const RunFiles& run, Verdict& verdict) {
  std::vector<std::pair<double, int64_t>> scores;
  int64_t guessing = 0;
  for (const ClientResult& client : run.summary.clients) {
    const std::optional accuracy = client.scores.test.accuracy;
    if (!accuracy) continue;
    scores.emplace_back(*accuracy, client.id);
    guessing += accuracy <= client.majority_accuracy ? 1 : 0;
  }
  if (scores.size() < 2) return;
  const auto [worst, best] = std::ranges::minmax(scores);
  std::string text =
      fmt::format("Clients range from {} ({}) to {} ({}).", percent(worst.first), run.info.client_label(worst.second),
                  percent(best.first), run.info.client_label(best.second));
  if (guessing > 0) {
    text += fmt::format(" For {} of the {}, the model is no better than that client's majority guess.",
                        with_commas(guessing), with_commas(std::ssize(scores)));
  }
  verdict.reasons.push_back(text);
}

Verdict on_scores(const RunFiles& run) {
  if (!run.finished()) return so_far(run);
  if (!run.classifies()) return verdict_on_measures(run);
  const std::string method = run.setting("method.name");
  const std::string rounds = count_of(run.history.rounds, "round");
  const std::optional accuracy = run.summary.scores.test.accuracy;
  if (!accuracy) return {.headline = fmt::format("{} ran for {}, with no test data to score it on.", method, rounds)};

  Verdict verdict{.headline = fmt::format("{} reached {} accuracy in {}", method, percent(accuracy), rounds)};
  hold_against_guess(run, *accuracy, verdict);
  verdict.headline += '.';
  const std::vector<std::string> gain = describe_gain(run.summary);
  verdict.reasons.insert(verdict.reasons.begin(), gain.begin(), gain.end());
  describe_clients(run, verdict);
  if (run.summary.stopped_early) {
    verdict.reasons.emplace_back("It stopped early, since it was no longer improving on validation data.");
  }
  if (const std::optional<BestRound>& best = run.summary.best_round) {
    verdict.reasons.push_back(fmt::format("Validation data picks round {}, whose test accuracy was {}.", best->round,
                                          percent(best->test.accuracy)));
  }
  if (method != "local" && gain.empty() && run.setting("method.commons.pool") != "false") {
    verdict.reasons.emplace_back(
        "This run has no model that was trained alone, so it cannot tell whether joining helped. train.safeguard adds "
        "one for each client, and medley compare sets the method against training alone, on the same splits.");
  }
  return verdict;
}

}  // namespace

Verdict run_verdict(const RunFiles& run) {
  Verdict verdict = on_scores(run);
  const std::vector<std::string> leaks = run.leaks();
  if (leaks.empty()) return verdict;
  verdict.tone = Verdict::Tone::kBad;
  verdict.headline += " The scores may be too good, because of a likely leak.";
  verdict.reasons.insert(verdict.reasons.begin(), leaks.begin(), leaks.end());
  return verdict;
}

}  // namespace medley::report
