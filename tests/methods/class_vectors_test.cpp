// FD, FedTGP and FedL2G.
#include <ATen/ops/cross_entropy_loss.h>

#include <numbers>

#include "methods/baselines/fedl2g.h"
#include "methods/baselines/fedtgp.h"
#include "support/scripted.h"
#include "train/prototypes.h"

namespace medley {
namespace {

using test::floats;
using test::integers;
using test::near;
using test::values_of;

class ClassVectors : public testing::Test {
 protected:
  test::TinyFederation federation;
};

TEST_F(ClassVectors, FdTakesPlainMeansAndKeepsWhatNobodySent) {
  const Experiment experiment = federation.prepare({"method.name=fd"}, {{30, 0}, {10, 0}});
  const auto server = experiment.method.server(experiment.setup);
  const auto upload = [](const std::vector<float>& rows) -> Message {
    return {{"means", floats(rows, {4, 1}).repeat({1, 4})}, {"held", floats(rows) != 0}};
  };
  test::play(experiment, *server,
             [&](int client, const Message&) { return upload({client == 0 ? 1.0F : 5.0F, 0, 0, 0}); });
  test::play(experiment, *server, [&](int, const Message&) { return upload({0, 7, 0, 0}); });
  EXPECT_THAT(values_of(test::state_of(*server).at("global").select(1, 2)), near({3, 7, 0, 0}));
}

TEST_F(ClassVectors, FdWithoutItsTermTrainsAsLocal) {
  EXPECT_EQ(test::client_hashes(federation.run({"method.name=fd", "method.fd.lambda=0"})),
            test::client_hashes(federation.run({"method.name=local"})));
}

TEST_F(ClassVectors, FdLearnsFromTheSoftmaxOfKnownClassesOnly) {
  const Tensor row = floats({-30, 2, 1, 0});
  const Message down{{"global", row.repeat({4, 1})}, {"known", integers({0, 0, 1, 0}) > 0}};
  for (const std::string loss : {"cross_entropy", "mse"}) {
    const Experiment experiment = federation.prepare({"method.name=fd", "method.fd.loss=" + loss}, {{4, 0}});
    test::LoneClient client(experiment, 0);  // with one sample of each class
    const Tensor inputs = read_batch(experiment.training_data(0), std::vector<int64_t>{2}).inputs;
    const Tensor logits = client.model.begin({})->forward(inputs).logits[0];
    const Message up = client.handle(down);
    const Tensor expected =
        loss == "mse" ? (logits - row).square().mean() : -(row.softmax(0) * logits.log_softmax(0)).sum();
    EXPECT_NEAR(client.losses.at("class_distillation"), expected.item<double>() / 4, 1e-4);
    EXPECT_THAT(values_of(up["means"][2]), near(values_of(logits), 1e-5));
  }
}

TEST(FedTgp, MarginIsTheLargestGapToANeighbour) {
  using fedtgp::Margin;
  const Tensor line = floats({0, 3, 10}, {3, 1});
  EXPECT_DOUBLE_EQ(fedtgp::margin_between(line, Margin::kNearest, 100), 7);
  EXPECT_DOUBLE_EQ(fedtgp::margin_between(line, Margin::kWidest, 100), 10);
  EXPECT_DOUBLE_EQ(fedtgp::margin_between(line, Margin::kNearest, 5), 5);
  EXPECT_DOUBLE_EQ(fedtgp::margin_between(floats({3}, {1, 1}), Margin::kNearest, 100), 100);
}

TEST(FedTgp, LossAddsTheMarginToTheOwnClass) {
  EXPECT_NEAR(fedtgp::margin_loss(zeros({1, 1}), integers({0}), floats({1, 4}, {2, 1}), 3).item<double>(),
              std::numbers::ln2, 1e-6);
}

TEST(FedTgp, LossHasAFiniteGradientWhereAnUploadIsItsPrototype) {
  Stream stream(1, 0, 0, "equal");
  const Tensor global = (100 * test::noise({4, 64}, stream)).requires_grad_();
  fedtgp::margin_loss(global.detach(), integers({0, 1, 2, 3}), global, 1e3).backward();
  EXPECT_TRUE(to_array(global.grad()).all_finite());
}

TEST_F(ClassVectors, FedTgpUploadsTheMeansOfTheTrainedModel) {
  const Experiment experiment = federation.prepare({"method.name=fedtgp"}, {{1, 0}, {2, 0}});
  test::LoneClient client(experiment, 1);
  const Message down = test::first_message(experiment);
  EXPECT_THAT(client.half->predictors(down, client.model),
              testing::ElementsAre(testing::Field(&Predictor::name, "own_head")));
  const Message up = client.handle(down);
  EXPECT_THAT(values_of(up["labels"]), near({1, 2}));
  EXPECT_TRUE(up["means"].equal(class_means(client.model, experiment.training_data(1)).means().slice(0, 1, 3)));
}

TEST_F(ClassVectors, FedTgpSeparatesWhatWasSentAndLeavesOutLabelsThatAreNoClass) {
  const Experiment experiment = federation.prepare({"method.name=fedtgp", "split.clients=4"});
  const auto server = experiment.method.server(experiment.setup);
  Stream stream(1, 0, 0, "uploads");
  const Tensor uploads = test::noise({2, 32}, stream);
  const RoundRecord record = test::play(experiment, *server, [&](int client, const Message&) -> Message {
    if (client == 1) return {{"means", zeros({0, 32})}, {"labels", zeros({0}, DType::kInt64)}};
    return {{"means", uploads}, {"labels", integers({client == 2 ? -1 : 0, client == 3 ? 4 : 2})}};
  });
  EXPECT_THAT(record.warnings, testing::ElementsAre(test::mentions("client 2"), test::mentions("client 3")));
  const Message down = server->for_evaluation();
  EXPECT_THAT(values_of(down["known"]), near({1, 0, 1, 0}));
  EXPECT_THAT(values_of(nearest_prototype(uploads, down["global"], down["known"])), near({0, 2}));
}

TEST_F(ClassVectors, FedTgpWarnsOfAServerThatHasNotConverged) {
  const auto warning = testing::Contains(test::mentions("server has not converged", "method.fedtgp.server_epochs"));
  const test::Finished hasty = federation.run({"method.name=fedtgp", "method.fedtgp.server_epochs=1", "rounds=2"});
  EXPECT_THAT(hasty.warnings, warning);
  for (const Json& line : hasty.rounds) {
    EXPECT_GT(line["server"]["server_loss"], 0.001);
    EXPECT_GT(line["server"]["margin"], 0);
    EXPECT_TRUE(line["losses"].contains("prototype"));
  }

  const Experiment experiment =
      federation.prepare({"method.name=fedtgp", "rounds=1", "method.fedtgp.margin_cap=1",
                          "method.fedtgp.server_rate=0.1", "method.fedtgp.server_epochs=500"});
  const RoundRecord easy =
      test::play(experiment, *experiment.method.server(experiment.setup), [](int, const Message&) -> Message {
        return {{"means", 50 * (zeros({32}) + 1).diag().narrow(0, 0, 4)}, {"labels", integers({0, 1, 2, 3})}};
      });
  EXPECT_THAT(easy.warnings, testing::IsEmpty());
}

TEST(FedL2g, DifferentiatesTheQuizThroughATrialStep) {
  const Tensor theta = floats({1}).requires_grad_();
  const Tensor guide = floats({0}).requires_grad_();
  const Tensor gradient = fedl2g::quiz_gradient((theta * 1 - guide).square().mean(), {theta}, guide, 0.1,
                                                [](const std::vector<Tensor>& stepped) {
                                                  EXPECT_THAT(values_of(stepped[0]), near({0.8}));
                                                  return (stepped[0] - 2).square().sum() / 2;
                                                });
  EXPECT_THAT(values_of(gradient), near({-0.24}));
}

TEST_F(ClassVectors, FedL2gMatchesFiniteDifferencesThroughBatchNorm) {
  const Experiment experiment = federation.prepare({"method.name=fedl2g-feat", "model.group=resnet4"}, {{8, 0}});
  const Model model = experiment.setup.initial_model(0);
  const Batch trial = read_batch(experiment.training_data(0), std::vector<int64_t>{0, 1, 2, 4});
  const Batch evaluation_set = read_batch(experiment.training_data(0), std::vector<int64_t>{3, 5, 6, 7});
  double quiz = 0;
  const auto gradient_at = [&](const Tensor& guides) {
    std::vector<Tensor> weights;
    for (const Parameter& parameter : model.graph().parameters()) {
      weights.push_back(model.tensors()[weights.size()].to(at::kDouble).requires_grad_(parameter.trained));
    }
    const Output output = model.apply(weights, trial.inputs.to(at::kDouble), {.training = true});
    const Tensor study = at::cross_entropy_loss(output.logits, trial.labels) +
                         (output.features - guides.requires_grad_().index_select(0, trial.labels)).square().mean();
    return fedl2g::quiz_gradient(study, weights, guides, 0.01, [&](const std::vector<Tensor>& stepped) {
      const Tensor loss =
          at::cross_entropy_loss(model.apply(stepped, evaluation_set.inputs.to(at::kDouble), {.training = true}).logits,
                                 evaluation_set.labels);
      quiz = loss.item<double>();
      return loss;
    });
  };
  Stream stream(1, 0, 0, "guides");
  const Tensor guides = test::noise({4, 32}, stream).to(at::kDouble);
  const Tensor gradient = gradient_at(guides.clone());
  EXPECT_EQ(gradient[3].count_nonzero().item<int64_t>(), 0);  // The trial has no such sample.
  const double before = quiz;
  gradient_at(guides + 1e-4 * gradient / gradient.norm());
  EXPECT_NEAR((quiz - before) / 1e-4 / gradient.norm().item<double>(), 1, 1e-3);
}

TEST_F(ClassVectors, FedL2gWarmsUpWithoutTouchingTheModelAndSendsNoRowFromASmallClient) {
  const Experiment experiment =
      federation.prepare({"method.name=fedl2g-logit", "model.group=resnet4", "train.batch=3"}, {{5, 0}, {6, 0}});
  const Message down = test::first_message(experiment);
  test::LoneClient small(experiment, 0);
  EXPECT_EQ(small.handle(down)["gradient"].size(0), 0);
  EXPECT_GT(small.losses.at("guidance"), 0);

  test::LoneClient client(experiment, 1);
  const Message up = client.handle(down, "warm_up");
  EXPECT_THAT(up["labels"].size(0), testing::AnyOf(2, 3));
  EXPECT_TRUE(up["gradient"].abs().sum(1).gt(0).all().item<bool>());
  const Tensors first = experiment.setup.initial_model(1).named_tensors();
  for (const auto& [name, tensor] : client.model.named_tensors()) EXPECT_TRUE(tensor.equal(first.at(name))) << name;
}

TEST_F(ClassVectors, FedL2gNeverTrainsOnItsQuiz) {
  const Experiment experiment = federation.prepare({"method.name=fedl2g-feat", "train.batch=2"}, {{6, 0}});
  const Message down = test::first_message(experiment);
  // The head after two rounds in which one sample has another label.
  const auto head_with_spoilt = [&](int64_t row) {
    const auto data = std::make_shared<Dataset>(*experiment.scene.data);
    data->labels[row] = (data->labels[row] + 1) % 4;
    Model model = experiment.setup.initial_model(0);
    for (const int round : {1, 2}) {
      Context context(experiment.setup, model, {.data = View(data, {0, 1, 2, 3, 4, 5}), .round = round});
      experiment.method.client(experiment.setup)->handle("train", down, context);
    }
    return model.tensors().back();
  };
  const Tensor unspoilt = head_with_spoilt(100);
  int unread = 0;
  for (int64_t row = 0; row < 6; ++row) unread += head_with_spoilt(row).equal(unspoilt) ? 1 : 0;
  EXPECT_EQ(unread, 2);
}

TEST_F(ClassVectors, FedL2gStepsOnEachRowsMeanAtItsVariantsRateAfterClipping) {
  for (const auto& [method, rate] : {std::pair{"fedl2g-feat", 100.0}, {"fedl2g-logit", 0.1}}) {
    const Experiment experiment =
        federation.prepare({std::string("method.name=") + method, "model.features=4"}, {{30, 0}, {10, 0}});
    const auto server = experiment.method.server(experiment.setup);
    const auto step_after = [&](double scale) {
      const Tensor before = test::state_of(*server).at("guides");
      test::play(experiment, *server, [&](int client, const Message&) -> Message {
        if (client == 1) return {{"gradient", zeros({1, 4}) + 5 * scale}, {"labels", integers({0})}};
        return {{"gradient", scale * floats({1, 4}, {2, 1}).repeat({1, 4})}, {"labels", integers({0, 2})}};
      });
      // NOLINTNEXTLINE(modernize-type-traits): it takes the captured binding for a trait
      return values_of((before - test::state_of(*server).at("guides")).select(1, 0) / rate);
    };
    EXPECT_THAT(step_after(1), near({3, 0, 4, 0}, 1e-4));
    EXPECT_THAT(step_after(1000), near({30, 0, 40, 0}, 1e-4));
  }
}

}  // namespace
}  // namespace medley
