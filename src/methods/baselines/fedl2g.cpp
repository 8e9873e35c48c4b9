// FedL2G, as HtFLlib has it: clients pull their features, or their logits, towards a guiding vector for each class. The
// server learns the vectors, so that a step under their guidance lowers each client's loss on samples it has set aside.
#include "methods/baselines/fedl2g.h"

#include <ATen/ops/cross_entropy_loss.h>
#include <torch/csrc/autograd/autograd.h>

#include "methods/parts/class_rows.h"
#include "methods/parts/joint.h"
#include "methods/parts/own_head.h"
#include "methods/table.h"

namespace medley {
namespace fedl2g {
namespace {

constexpr const char* kWarmUp = "warm_up";
constexpr const char* kTrain = "train";
constexpr const char* kGuides = "guides";
constexpr const char* kGradient = "gradient";
constexpr const char* kGuidance = "guidance";
constexpr double kClip = 100;

// One of the two methods: what is guided, and its options.
struct Variant {
  Variant(const std::string& method, Tensor Output::* output, double rate)
      : name(method),
        guided(output),
        weight("method." + method + ".weight", 1.0, "The weight of the mean squared distance from the guiding vectors.",
               at_least(0)),
        server_rate("method." + method + ".server_rate", rate, "The guiding vectors' learning rate.", at_least(0)),
        warm_up("method." + method + ".warm_up", 50,
                "Exchanges before round 1, in which only the guiding vectors learn.", between(0, 1e6)) {}

  bool of_features() const { return guided == &Output::features; }
  int64_t width(const Setup& setup) const { return of_features() ? setup.features : setup.classes; }

  std::string name;
  Tensor Output::* guided;
  Option<double> weight;
  Option<double> server_rate;
  Option<int64_t> warm_up;
};

const Variant kOfFeatures("fedl2g-feat", &Output::features, 100);
const Variant kOfLogits("fedl2g-logit", &Output::logits, 0.1);

Protocol protocol(const Setup& setup, const Variant& variant) {
  const auto field = variant.of_features() ? prototypes : predictions;
  const Schema down{field(kGuides, {setup.classes, variant.width(setup)})};
  const Upload up = labelled_rows(field(kGradient, {up_to(setup.classes), variant.width(setup)}));
  return {.steps = {{.name = kWarmUp, .down = down, .up = up},
                    {.name = kTrain, .down = down, .up = up, .losses = {kCrossEntropy, kGuidance}}},
          .predictors = {OwnHeadClient::kOwnHead}};
}

class FedL2gServer : public Server {
 public:
  FedL2gServer(const Setup& setup, const Variant& variant)
      : setup_(setup),
        variant_(variant),
        guides_(initial_value({kGuides, {setup.classes, variant.width(setup)}, Parameter::Start::kNormal, 1},
                              Stream(setup.seed, kServer, 0, kGuides))) {}

  // HtFLlib counts the warm-up among its rounds. Here every round trains, as it does under any other method.
  void start(Round& round) override {
    const int64_t drawn = std::max<int64_t>(1, part_of(setup_.clients, setup_.config[options::kParticipation]));
    for (int64_t exchange = 0; exchange < setup_.config[variant_.warm_up]; ++exchange) {
      Cohort cohort = round.cohort();
      round.stream("cohort").shuffle(cohort);
      cohort.resize(std::min(drawn, std::ssize(cohort)));
      learn(round, kWarmUp, cohort);
    }
  }

  void round(Round& round) override { learn(round, kTrain, round.cohort()); }
  void state(State& state) override { state(kGuides, guides_); }

 private:
  void learn(Round& round, const char* step, const Cohort& cohort) {
    const std::optional<Batch> rows =
        pooled_rows(round.gather(step, cohort, Message{{kGuides, guides_}}), kGradient, setup_.classes, round);
    if (!rows) return;
    ClassMeans means(setup_.classes, guides_.size(1));
    means.add(rows->inputs, rows->labels);
    const Tensor gradient = means.means();
    round.log("guide_gradient", gradient.to(at::kDouble).norm());
    clip_gradients({gradient}, kClip);
    guides_ = guides_.sub(gradient, setup_.config[variant_.server_rate]);
  }

  const Setup& setup_;
  const Variant& variant_;
  Tensor guides_;
};

class FedL2gClient : public OwnHeadClient {
 public:
  FedL2gClient(const Setup& setup, const Variant& variant)
      : setup_(setup), variant_(variant), batch_(setup.config[options::kBatch]) {}

  Message handle(const std::string& step, const Message& down, Context& context) override {
    const Tensor& guides = down[kGuides];
    const View& data = context.data();
    if (data.size() < 2 * batch_) {  // Too few for a quiz and a trial: it trains on all, and sends no row.
      if (step == kTrain) train(data, guides, context);
      return held_rows(kGradient, guides, zeros({setup_.classes}, DType::kBool));
    }
    // A file may be sorted by class, so the quiz is a fixed random batch and not the first.
    std::vector<int64_t> others = context.fixed_stream("quiz").permutation(data.size());
    const Batch quiz = read_batch(data, std::span(others).last(batch_));
    others.resize(data.size() - batch_);
    std::ranges::sort(others);
    if (step == kTrain) train(data.part(others), guides, context);

    context.stream("trial").shuffle(others);
    const Batch trial = read_batch(data, std::span(others).first(batch_));
    return held_rows(kGradient, gradient_of(guides, trial, quiz, context),
                     trial.labels.bincount({}, setup_.classes) > 0);
  }

 private:
  Term guidance(const Output& output, const Tensor& labels, const Tensor& guides) const {
    const Tensor gap = output.*variant_.guided - guides.index_select(0, labels);
    return {kGuidance, gap.square().mean(), setup_.config[variant_.weight]};
  }

  void train(const View& data, const Tensor& guides, Context& context) const {
    JointTraining training(context);
    const auto network = training.add(context.model(), {.clip = kClip});
    training.run(data, [&](const Batch& batch) {
      const Output views = network(batch.inputs);
      std::vector<Term> terms = objective_terms(views, batch, training.settings());
      terms.push_back(guidance(original_view(views, batch), batch.labels, guides));
      return terms;
    });
  }

  // The trial step leaves no trace in the model, not even in its running statistics.
  Tensor gradient_of(const Tensor& guides, const Batch& trial, const Batch& quiz, const Context& context) const {
    const Model model = context.model().with_spare_statistics();
    const std::vector<Tensor> weights = leaves_of(model);
    const Tensor leaf = guides.detach().requires_grad_();
    const Output output =
        model.apply(weights, trial.inputs, {.training = true, .stream = context.stream("trial/dropout")});
    const Tensor study = total_of(
        {{kCrossEntropy, at::cross_entropy_loss(output.logits, trial.labels)}, guidance(output, trial.labels, leaf)});
    return quiz_gradient(study, weights, leaf, setup_.config[options::kRate], [&](const std::vector<Tensor>& stepped) {
      const Phase phase{.training = true, .stream = context.stream("quiz/dropout")};
      return at::cross_entropy_loss(model.apply(stepped, quiz.inputs, phase).logits, quiz.labels);
    });
  }

  const Setup& setup_;
  const Variant& variant_;
  int64_t batch_;
};

Method method_of(const Variant& variant, std::string summary) {
  return {.name = variant.name,
          .summary = std::move(summary),
          .options = {&variant.weight, &variant.server_rate, &variant.warm_up},
          .protocol = [&variant](const Setup& s) { return protocol(s, variant); },
          .server = [&variant](const Setup& s) { return std::make_unique<FedL2gServer>(s, variant); },
          .client = [&variant](const Setup& s) { return std::make_unique<FedL2gClient>(s, variant); },
          .any_width = !variant.of_features(),
          .any_head = true};
}

// ∂ outputs / ∂ inputs, each output weighted by its entry of `along`. It is undefined for an input that has no part.
std::vector<Tensor> derivatives(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                                const std::vector<Tensor>& along = {}, bool differentiable = false) {
  return torch::autograd::grad(outputs, inputs, along, std::nullopt, differentiable, /*allow_unused=*/true);
}

}  // namespace

Tensor quiz_gradient(const Tensor& study, const std::vector<Tensor>& weights, const Tensor& guides, double rate,
                     const std::function<Tensor(const std::vector<Tensor>&)>& quiz) {
  std::vector<Tensor> learning;
  std::ranges::copy_if(weights, std::back_inserter(learning), [](const Tensor& w) { return w.requires_grad(); });
  const std::vector<Tensor> slopes = derivatives({study}, learning, {}, true);

  // By the chain rule the answer is −rate·(∂ slopes / ∂ guides)ᵀ·∇quiz, so θ′ needs no history of its own.
  std::vector<Tensor> stepped;
  std::vector<Tensor> moved;
  std::vector<Tensor> causes;
  auto slope = slopes.begin();
  for (const Tensor& weight : weights) {
    const Tensor own = weight.requires_grad() ? *slope++ : Tensor();
    // Statistics are copied, because the study's graph has saved them and the quiz changes them.
    stepped.push_back(own.defined() ? weight.detach().sub(own.detach(), rate) : weight.detach().clone());
    if (!own.defined() || !own.requires_grad()) continue;
    moved.push_back(stepped.back().requires_grad_());
    causes.push_back(own);
  }
  const Tensor gradient = derivatives(causes, {guides}, derivatives({quiz(stepped)}, moved)).front();
  return gradient.defined() ? -rate * gradient : zeros(guides.sizes().vec());
}

}  // namespace fedl2g

Method fedl2g_feat_method() {
  Method method = fedl2g::method_of(fedl2g::kOfFeatures,
                                    "Pulls features towards class vectors that are learnt to help each client");
  method.aliases = {{"fedl2g", {}}, {"fedl2g-f", {}}};
  return method;
}

Method fedl2g_logit_method() {
  Method method =
      fedl2g::method_of(fedl2g::kOfLogits, "Pulls logits towards class vectors that are learnt to help each client");
  method.aliases = {{"fedl2g-l", {}}};
  return method;
}

}  // namespace medley
