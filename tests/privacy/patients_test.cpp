// The parts of differential privacy for each patient: its noise, its bounds and its budget.
#include <numbers>
#include <numeric>

#include "audit/canaries.h"
#include "data/fitting/fitting.h"
#include "data/fitting/histograms.h"
#include "methods/commons/noisy/bounded_sums.h"
#include "privacy/discrete_gaussian.h"
#include "privacy/dp_sgd.h"
#include "privacy/noisy_scores.h"
#include "privacy/patient_budget.h"
#include "support/suite.h"

namespace medley {
namespace {

privacy::Entropy fixed_entropy() { return privacy::Entropy(std::array<uint8_t, 32>{7}); }

double distance_between(const Message& first, const Message& second) {
  double squares = 0;
  for (const auto& [name, values] : first.fields()) squares += (values - second[name]).square().sum().item<double>();
  return std::sqrt(squares);
}

TEST(DiscreteGaussian, HasTheNormalShapeAndEvenLowBits) {
  constexpr int64_t kDraws = 400'000;
  privacy::Entropy entropy = fixed_entropy();
  const Tensor steps = tensor_of(privacy::discrete_gaussian(kDraws, entropy));
  const Tensor draws = steps.to(at::kDouble) / privacy::kStepsInADeviation;
  const auto expect_share = [&](const Tensor& which, double chance) {
    EXPECT_NEAR(which.to(at::kDouble).mean().item<double>(), chance, 4.5 * std::sqrt(chance * (1 - chance) / kDraws));
  };
  for (const double point : {-3.5, -2.0, -1.0, -0.3, 0.0, 0.3, 1.0, 2.0, 3.5})
    expect_share(draws.le(point), std::erfc(-point / std::numbers::sqrt2) / 2);
  for (int64_t bit = 0; bit < 27; ++bit) expect_share(steps.bitwise_and(int64_t{1} << bit).ne(0), 0.5);
  EXPECT_NEAR((draws.slice(0, 1) * draws.slice(0, 0, -1)).mean().item<double>(), 0, 4.5 / std::sqrt(kDraws));
}

TEST(DiscreteGaussian, TheSharesOfEnoughSitesMakeAllOfTheNoise) {
  constexpr int64_t kValues = 50'000;
  const privacy::GaussianNoise noise(3, kValues, 6);
  privacy::Entropy entropy = fixed_entropy();
  Tensor total = zeros({kValues}, DType::kFloat64);
  for (int site = 0; site < 6; ++site) total += noise.added_to(zeros({kValues}) + 10, entropy);
  EXPECT_NEAR(total.mean().item<double>(), 60, 0.06);
  EXPECT_NEAR(total.std().item<double>(), 3, 0.04);
  EXPECT_GE(noise.deviation(6), 3);
  EXPECT_LT(noise.deviation(6), 3.01);
}

TEST(DiscreteGaussian, ValuesWithinOneStepGiveTheSameBits) {
  const privacy::GaussianNoise noise(1, 3);
  privacy::Entropy first = fixed_entropy();
  privacy::Entropy second = fixed_entropy();
  const Tensor values = tensor_of(Numbers{0, 5, -7}) * noise.step();
  EXPECT_TRUE(noise.in_steps(values, first).equal(noise.in_steps(values + 0.3 * noise.step(), second)));
}

TEST(Canaries, RightGuessesRuleOutWhatTheirPaperSays) {
  // Steinke, Nasr and Jagielski (2023): 1,439 right of 1,510 guesses at 100,000 coins.
  EXPECT_NEAR(audit::epsilon_ruled_out(100'000, 1510, 1439, 1e-5, 0.95), 2.675, 0.005);
  EXPECT_EQ(audit::epsilon_ruled_out(1000, 1000, 510, 1e-5, 0.95), 0);
}

class EachPatient : public testing::Test {
 protected:
  // The last `odd` rows are one patient's, with values far from all others.
  Experiment table(const Names& settings, int odd) const {
    std::string text = "patient,x,z,ward,first,second,amount\n";
    Stream stream(1, 0, 0, "rows");
    for (int row = 0; row < kRows; ++row) {
      const bool is_odd = row >= kRows - odd;
      text += fmt::format("{},{},{},{},{},{},{}\n", is_odd ? kRows : row, is_odd ? 1e9 : stream.uniform(),
                          is_odd ? -1e9 : stream.uniform(), row % 3 == 0 ? "a" : "b", stream.below(2), stream.below(2),
                          is_odd ? 1e9 : stream.uniform());
    }
    const fs::path file = federation.scratch().write("table.csv", text);
    return federation.prepare(Names{"data.path=" + file.string(), "data.numeric=x,z", "data.categorical=ward",
                                    "split.group=patient", "split.scheme=iid", "split.clients=2", "model.group=mlp-64",
                                    "method.name=commons", "privacy.unit=group", "privacy.epsilon=100"} +
                              settings);
  }

  static View first_rows(const std::shared_ptr<const Dataset>& data, int64_t count) {
    Rows rows(count);
    std::iota(rows.begin(), rows.end(), 0);
    return {data, rows};
  }

  // The most by which the last rows move any of Commons' sums.
  static double effect_on_commons(const Experiment& experiment, int64_t last) {
    const commons::NoisyProblem problem = commons::NoisyProblem::of(experiment.setup);
    commons::Coordinates coordinates = commons::Coordinates::guessed(experiment.setup);
    coordinates.constant = scalar_of(0.3).to(at::kFloat);
    Stream stream(2, 0, 0, "head");
    const Message down{{"head", 30 * test::noise({problem.outputs, problem.width + 1}, stream)}};
    const auto answer = [&](const std::string& step, int64_t without) {
      Tensor lengths;
      const View rows = first_rows(experiment.scene.data, experiment.scene.data->size() - without);
      return commons::BoundedSums(experiment.setup, rows, coordinates, lengths).answer(step, down);
    };
    double most = 0;
    for (const std::string& step : std::set(problem.order.begin(), problem.order.end())) {
      const double moved = distance_between(answer(step, 0), answer(step, last));
      EXPECT_LE(moved, 1.0005) << step;
      most = std::max(most, moved);
    }
    return most;
  }

  static constexpr int kRows = 400;
  const std::vector<Names> tasks{
      {"data.label=first"}, {"data.labels=first,second"}, {"data.task=regression", "data.label=amount"}};
  test::TinyFederation federation;
};

TEST_F(EachPatient, NoPatientMovesASumOfCommonsByMoreThanOne) {
  for (const Names& task : tasks) {
    for (const int odd : {1, 5}) EXPECT_GT(effect_on_commons(table(task, odd), odd), 0.99);
  }
  const Names images{"method.name=commons", "privacy.unit=record", "privacy.epsilon=3", "method.commons.width=512"};
  EXPECT_GT(effect_on_commons(federation.prepare(images), 1), 0.99);
}

TEST_F(EachPatient, NorTheSurveyNorTheScores) {
  for (const Names& task : tasks) {
    const Experiment experiment = table(task, 5);
    const SurveyHistograms histograms(experiment.fit.total, experiment.corpus.preparation->reading);
    const privacy::NoisyScores scores(experiment.setup.task, experiment.setup.classes);
    const auto sums = [&](int64_t rows) {
      const View raw = first_rows(experiment.fit.data, rows);
      const Numbers weights = Patients(raw, experiment.config()).weights;
      const Tensor outputs = zeros({rows, experiment.setup.classes}, DType::kFloat64) + 1e9;
      return std::pair(Message{{"sum", to_tensor(histograms.of(raw, weights))}},
                       Message{{"sum", scores.sums(outputs, first_rows(experiment.scene.data, rows), weights)}});
    };
    const auto in_bounds = testing::AllOf(testing::Gt(0.3), testing::Le(1 + 1e-9));
    EXPECT_THAT(distance_between(sums(kRows).first, sums(kRows - 5).first), in_bounds);
    EXPECT_THAT(distance_between(sums(kRows).second, sums(kRows - 5).second), in_bounds);
  }
}

TEST_F(EachPatient, APoissonSampleTakesWholePatientsEachByTheirOwnChance) {
  const Experiment experiment = table(tasks[0], 5);
  const Patients patients(first_rows(experiment.scene.data, kRows), experiment.config());
  ASSERT_EQ(patients.count, kRows - 4);
  privacy::Entropy entropy = fixed_entropy();
  Numbers sizes;
  for (int draw = 0; draw < 2000; ++draw) {
    const std::vector<int64_t> rows = privacy::poisson_sample(patients, 0.1, entropy);
    const int64_t of_last = std::ranges::count_if(rows, [](int64_t row) { return row >= kRows - 5; });
    ASSERT_EQ(of_last % 5, 0);
    sizes.push_back(static_cast<double>(std::ssize(rows) - of_last));
  }
  EXPECT_NEAR(tensor_of(sizes).mean().item<double>(), 39.5, 0.5);
  EXPECT_NEAR(tensor_of(sizes).var().item<double>(), 39.5 * 0.9, 4);
}

TEST_F(EachPatient, NoPatientChangesTheSideOfAnother) {
  const auto sides = [&](int odd) {
    const Experiment experiment = table(tasks[0], odd);
    Corpus raw = experiment.corpus;
    raw.data = experiment.fit.data;
    raw.uncut = true;
    Share share = cut_by_content(raw, experiment.config(), 1);
    for (Rows* rows : {&share.train, &share.validation, &share.test})
      std::erase_if(*rows, [](int64_t row) { return row >= kRows - 5; });
    return share;
  };
  EXPECT_EQ(sides(5), sides(0));
  EXPECT_NEAR(static_cast<double>(sides(0).test.size()), 0.25 * kRows, 30);
}

TEST_F(EachPatient, ABudgetOutlivesItsProcessAndACapCountsEveryStudy) {
  const Config config =
      federation.prepare({"method.name=commons", "privacy.unit=record", "privacy.epsilon=1"}).config();
  const privacy::Release quarter{.noise = 2.001 * privacy::noise_for(privacy::Release(), {}, 1, 1e-5)};
  const auto spends = [&](const std::string& study) {
    const fs::path file = federation.scratch() / "budgets" / study;
    return privacy::PatientBudget(config, file, {}, privacy::Cap{1.3, 1e-5}).spend(quarter);
  };
  for (int time = 0; time < 4; ++time) EXPECT_TRUE(spends("first.json"));
  EXPECT_FALSE(spends("first.json"));
  for (int time = 0; time < 2; ++time) EXPECT_TRUE(spends("second.json"));
  EXPECT_FALSE(spends("second.json"));
  EXPECT_FALSE(spends("third.json"));

  federation.scratch().write("budgets/first.json",
                             R"({"format": 1, "releases": [{"noise": 1, "sampling": 1, "times": -4}]})");
  EXPECT_THAT([&] { return spends("third.json"); }, test::refuses("first.json", "damaged"));
}

}  // namespace
}  // namespace medley
