#include <set>

#include "support/federation.h"
#include "train/optimizer.h"
#include "train/prototypes.h"

namespace medley {
namespace {

using test::floats;
using test::near;
using test::values_of;
using testing::ElementsAre;

TEST(Batches, ALoneSampleJoinsItsNeighbour) {
  EXPECT_THAT(batch_sizes(7, 10, false), ElementsAre(7));
  EXPECT_THAT(batch_sizes(11, 10, false), ElementsAre(11));
  EXPECT_THAT(batch_sizes(22, 10, false), ElementsAre(10, 10, 2));
  EXPECT_THAT(batch_sizes(1, 10, false), ElementsAre(1));
  EXPECT_THAT(batch_sizes(29, 10, true), ElementsAre(10, 10));
  EXPECT_THAT(batch_sizes(7, 10, true), ElementsAre(7));
}

TEST(Settings, EachClientHasItsOwnStrengthOfTheRobustTerms) {
  const test::TinyFederation federation;
  const Experiment experiment = federation.prepare({"train.objective=robust", "train.robust.strength=0.5,2"});
  const auto weights_of = [&](int client) {
    const Robust robust = TrainSettings::from(experiment.config(), client).robust;
    return std::vector{robust.jsd_weight, robust.contrastive_weight, robust.similarity_weight};
  };
  EXPECT_THAT(weights_of(2), ElementsAre(6, 0.5, 0.5));
  EXPECT_THAT(weights_of(3), ElementsAre(24, 2, 2));
}

class Training : public testing::Test {
 protected:
  // The inputs that a client of `samples` samples is trained on, each known by the sum of its pixels.
  std::vector<double> trained_on(int samples, const Names& settings) const {
    const Experiment experiment = federation.prepare(settings, {{20, 0}, {samples, 0}});
    Model model = experiment.setup.initial_model(1);
    EXPECT_TRUE(model.graph().has_batch_norm());
    std::vector<double> seen;
    train(model, experiment.training_data(1), TrainSettings::from(experiment.config()), Stream(1, 0, 0, ""),
          [&](const Batch& batch, const Output&) {
            for (const double sum : values_of(batch.inputs.flatten(1).square().sum(1))) seen.push_back(sum);
            return std::vector<Term>();
          });
    return seen;
  }

  // A weight that starts at 1, after steps with these gradients.
  double stepped(Names settings, const std::vector<float>& gradients) const {
    settings.emplace_back("train.rate=0.1");
    const auto graph = std::make_shared<Graph>("line", Shape{1});
    graph->add_head(1);
    const Model model(graph, Executor::kCpu, Stream(0, 0, 0, ""));
    model.tensors()[0].fill_(1);
    Tensors memory;
    Optimizer optimizer(model, TrainSettings::from(federation.prepare(settings).config()), memory);
    EXPECT_FALSE(optimizer.phase({1, 0, 0, ""}).fused_rate);
    for (const float gradient : gradients) optimizer.step({floats({gradient}, {1, 1}), Tensor()});
    return model.tensors()[0].item<double>();
  }

  test::TinyFederation federation;
};

TEST_F(Training, BatchNormTrainsOnAllOfSevenAndEleven) {
  for (const size_t samples : {7, 11}) {
    const std::vector<double> seen = trained_on(static_cast<int>(samples), {});
    EXPECT_EQ(seen.size(), samples);
    EXPECT_EQ(std::set(seen.begin(), seen.end()).size(), samples);
  }
}

TEST_F(Training, EachEpochIsShuffledUnlessThatIsOff) {
  const std::vector<double> shuffled = trained_on(20, {"train.epochs=2"});
  const std::vector<double> first(shuffled.begin(), shuffled.begin() + 20);
  const std::vector<double> second(shuffled.begin() + 20, shuffled.end());
  EXPECT_NE(first, second);
  EXPECT_THAT(first, testing::UnorderedElementsAreArray(second));

  const std::vector<double> fixed = trained_on(25, {"train.epochs=2", "preset=htfllib"});
  ASSERT_EQ(fixed.size(), 40U);
  EXPECT_TRUE(std::equal(fixed.begin(), fixed.begin() + 20, fixed.begin() + 20));
}

TEST_F(Training, ClientsStartAlikeOnlyWhenAsked) {
  const auto start = [&](const Names& settings, int client) {
    return values_of(federation.prepare(settings).setup.initial_model(client).tensors()[0]);
  };
  EXPECT_NE(start({}, 0), start({}, 3));
  EXPECT_EQ(start({"model.common_start=true"}, 0), start({"model.common_start=true"}, 3));
  EXPECT_NE(start({"model.common_start=true"}, 3), start({"model.common_start=true", "seed=2"}, 3));
}

TEST_F(Training, OptimisersFollowTheirFormulas) {
  EXPECT_NEAR(stepped({"train.momentum=0.5"}, {2, 4}), 1 - 0.2 - 0.5, 1e-6);
  EXPECT_NEAR(stepped({"train.weight_decay=0.5"}, {2, 4}), 0.75 - 0.1 * (4 + 0.375), 1e-6);
  const double mean = (0.9 * 0.2 - 0.4) / 0.19;
  const double square = (0.999 * 0.004 + 0.016) / (1 - 0.999 * 0.999);
  EXPECT_NEAR(stepped({"train.optimizer=adam"}, {2, -4}), 0.9 - 0.1 * mean / std::sqrt(square), 1e-6);
}

TEST_F(Training, ThePlainStepGivesTheBitsOfAutograd) {
  const Experiment experiment = federation.prepare({"runtime.executor=cpu"});
  const auto trained = [&](const ExtraTerms& extra) {
    Model model = experiment.setup.initial_model(0);
    const Losses losses =
        train(model, experiment.training_data(0), TrainSettings::from(experiment.config()), Stream(1, 0, 0, ""), extra);
    return std::pair(losses, values_of(model.tensors()[0]));
  };
  EXPECT_EQ(trained({}), trained([](const Batch&, const Output&) { return std::vector<Term>(); }));
}

TEST_F(Training, AKeptPassServesOnlyItsOwnWeights) {
  const Experiment experiment = federation.prepare({"model.group=resnet4"});
  const auto logits = [&](Inference& inference, const Model& model, int client) {
    std::vector<double> last;
    inference.for_each_output(model, experiment.training_data(client),
                              [&](const Output& output, const Tensor&) { last = values_of(output.logits); });
    return last;
  };
  const std::vector<Model> models{experiment.setup.initial_model(0), experiment.setup.initial_model(1)};
  Inference kept;
  for (int client = 0; client < 4; ++client) {
    Inference fresh;
    EXPECT_EQ(logits(kept, models[client / 2], client), logits(fresh, models[client / 2], client)) << client;
  }
}

TEST(Prototypes, AreClassMeansOverAllBatches) {
  ClassMeans means(3, 2);
  means.add(floats({1, 0, 5, 5}, {2, 2}), test::integers({0, 2}));
  means.add(floats({3, 4}, {1, 2}), test::integers({0}));
  EXPECT_THAT(values_of(means.means()), near({2, 2, 0, 0, 5, 5}));
  EXPECT_THAT(values_of(means.held()), near({1, 0, 1}));
}

TEST(Prototypes, AClassWithoutOneIsNeverPredicted) {
  const Tensor prototypes = floats({0, 10, 20}, {3, 1});
  const Tensor features = floats({0, 15, 16, std::nanf("")}, {4, 1});
  EXPECT_THAT(values_of(nearest_prototype(features, prototypes, test::integers({0, 1, 1}) > 0)),
              near({1, 1, 2, kNoClass}));
}

}  // namespace
}  // namespace medley
