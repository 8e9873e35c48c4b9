// GLDP (arXiv 2501.05775), as reconstructed from the paper's public description: a shared base, a private head, and
// banks of class prototypes on the clients and the server. Without the prototypes it is FedRep. docs/gldp.md says what
// is known of the paper and what is ours.
#include "methods/gldp/gldp.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/linear.h>

#include "methods/parts/shared_weights.h"
#include "methods/table.h"
#include "train/losses.h"

namespace medley {
namespace gldp {
namespace {

// For each sample, its class's mean features in the batch, which keep their gradient, and a weight such that each class
// that the bank knows has 1 in all. Picking those classes out would make the host wait for a GPU.
std::pair<Tensor, Tensor> live_means(const Tensor& features, const Tensor& labels, const Bank& bank) {
  const int64_t classes = bank.known.size(0);
  const Tensor counts =
      zeros({classes}).index_add_(0, labels, features.new_ones(labels.sizes())).index_select(0, labels);
  const Tensor sums = zeros({classes, features.size(1)}).index_add(0, labels, features).index_select(0, labels);
  return {sums / counts.unsqueeze(1), bank.known.index_select(0, labels) / counts};
}

// The weights add up to a whole number, and a mean over nothing is 0.
Tensor weighted_mean(const Tensor& values, const Tensor& weights) {
  return (values * weights).sum() / weights.sum().round().clamp_min(1);
}

}  // namespace

Tensor temporal_loss(const Tensor& features, const Tensor& labels, const Bank& teacher,
                     const std::function<Tensor(const Tensor&)>& through) {
  const auto [means, weights] = live_means(features, labels, teacher);
  // Softmaxes of features are often so alike that float32 would round their divergence away.
  const auto log_p = [&](const Tensor& rows) { return through(rows).log_softmax(1, at::kDouble); };
  return weighted_mean(divergences(log_p(teacher.prototypes.index_select(0, labels)), log_p(means)), weights)
      .to(at::kFloat);
}

Tensor global_loss(const Tensor& features, const Tensor& labels, const Bank& global, bool by_class) {
  const auto [rows, weights] = by_class ? live_means(features, labels, global)
                                        : std::pair(features, global.known.index_select(0, labels).to(at::kFloat));
  return weighted_mean((rows - global.prototypes.index_select(0, labels)).square().mean(1), weights);
}

Tensor rows_for(const Tensor& features, const Tensor& labels, const Bank& bank, int64_t each) {
  if (each == 1) return labels;
  const Tensor own = bank.prototypes.unflatten(0, {-1, each}).index_select(0, labels);
  const Tensor nearest = (own - features.detach().unsqueeze(1)).square().sum(2).argmin(1);
  const Tensor complete = bank.known.view({-1, each}).all(1).index_select(0, labels);
  return labels * each + nearest.where(complete, at::arange(labels.size(0), labels.options()) % each);
}

void declare_bank(int64_t rows, int64_t features, Schema& down, Schema& up) {
  down.insert(down.end(), {prototypes("global", {rows, features}), labels("known", DType::kBool, {rows})});
  up.insert(up.end(), {prototypes("means", {rows, features}), labels("held", DType::kBool, {rows})});
}

Bank with_uploads(const Bank& bank, const Sums& sums, double beta) {
  if (sums.clients == 0) return bank;
  const Tensor& holders = sums.total["held"];
  return bank.folded({(sums.total["means"] / holders.clamp_min(1).unsqueeze(1)).to(at::kFloat), holders > 0}, beta);
}

Predictor nearest_in(const Bank& bank, int64_t each, const char* name, const Predictor& fallback) {
  if (bank.empty()) return {name, fallback.model, fallback.decide};
  const Rule rule = Rule::nearest(bank.prototypes, bank.known);
  if (each == 1) return {name, fallback.model, rule};
  return {name, fallback.model, [=](const Output& output) { return rule(output).floor_divide(each); }};
}

}  // namespace gldp

namespace {

constexpr const char* kTrain = "train";
constexpr const char* kHeadLoss = "head_cross_entropy";
constexpr const char* kTemporal = "local_prototype";
constexpr const char* kGlobal = "global_prototype";
constexpr const char* kByLocal = "nearest_local";
constexpr const char* kByGlobal = "nearest_global";
constexpr const char* kByHead = "own_head";

enum class Inference : uint8_t { kPaired, kLocal, kGlobal, kHead };

// The options that GLDP and FedRep each have.
struct Alternation {
  explicit Alternation(const std::string& method)
      : head_epochs("method." + method + ".head_epochs", std::nullopt,
                    "Epochs with the base frozen; by default a sixth of `train.epochs`, and at least 1.",
                    between(1, 1e6)),
        base_epochs("method." + method + ".base_epochs", std::nullopt,
                    "Epochs with the head frozen; by default the rest of `train.epochs`, and at least 1.",
                    between(1, 1e6)),
        beta("method." + method + ".beta", 0.5, "β, the weight of the old value in every bank's moving average.",
             between(0, 1)) {}

  void resolve(Config& config) const {
    without_pretraining(config);
    config.set_default(options::kCommonStart, true);
    config.set_default(head_epochs, std::max<int64_t>(config[options::kEpochs] / 6, 1));
    config.set_default(base_epochs, std::max<int64_t>(config[options::kEpochs] - config[head_epochs], 1));
  }

  Option<int64_t> head_epochs;
  Option<int64_t> base_epochs;
  Option<double> beta;
};

const Alternation kGldp("gldp");
const Option<double> kLambda{"method.gldp.lambda", 0.5, "λ weighs the local prototype loss, and 1 − λ the global one.",
                             between(0, 1)};
const Option<double> kWeight{"method.gldp.weight", 10.0,
                             "A factor on both prototype losses. At 0 they are only logged.", at_least(0)};
const Choice<bool> kOnFeatures{
    "method.gldp.local_loss",
    {{"features", true}, {"head", false}},
    "Whether the local prototype loss compares softmaxes of features, or of the head's outputs."};
const Choice<bool> kByClass{"method.gldp.global_loss",
                            {{"class", true}, {"sample", false}},
                            "Whether a batch's class means, or its samples, are drawn to the global prototypes."};
const Choice<bool> kFrozenTeacher{
    "method.gldp.teacher",
    {{"frozen", true}, {"live", false}},
    "The local prototype loss's teacher: the client's bank as the stage began, or as it is."};
const Option<bool> kSharedHead{"method.gldp.shared_head", false, "Average the heads too."};
const Option<int64_t> kEach{"method.gldp.prototypes", 1,
                            "Prototypes for each class, which k-means finds over the rounds. With more than one, the "
                            "nearest-prototype rules have no AUC and cannot be exported.",
                            between(1, 64)};
const Choice<Inference> kInference{
    "method.gldp.inference",
    {{"paired", Inference::kPaired}, {"lp", Inference::kLocal}, {"gp", Inference::kGlobal}, {"head", Inference::kHead}},
    "The rule for the headline figures; all three are reported. paired takes the nearest local prototype on a client's "
    "own test data, and the nearest global one on all classes."};

const Alternation kFedRep("fedrep");
const Option<bool> kFedRepBanks{"method.fedrep.prototypes", false,
                                "Keep and share GLDP's banks, only so as to score by the nearest prototype too."};

// What tells GLDP, its ablations and FedRep apart.
struct Recipe {
  const Alternation& options;
  SharedWeights shared;
  bool banks;
  bool prototype_losses;
  Inference inference;
  int64_t each = 1;  // rows of a bank for each class
};

Recipe gldp_recipe(const Setup& s) {
  return {kGldp,
          s.config[kSharedHead] ? SharedWeights(s) : SharedWeights::base(s),
          true,
          true,
          s.config[kInference],
          s.config[kEach]};
}

int64_t fedrep_epochs(const Config& config) {
  if (config[kFedRepBanks]) config.refuse(kFedRepBanks, "prototypes are means of samples, which DP-SGD does not cover");
  return config[kFedRep.head_epochs] + config[kFedRep.base_epochs];
}

Recipe fedrep_recipe(const Setup& s) {
  if (s.config[kFedRepBanks] && s.features == 0)
    s.config.refuse(kFedRepBanks, "prototypes need one width; set model.features");
  return {kFedRep, SharedWeights::base(s), s.config[kFedRepBanks], false, Inference::kHead};
}

Protocol protocol(const Setup& s, const Recipe& recipe) {
  for (const auto& network : s.networks) configured_cut(s.config, *network);
  Schema down = recipe.shared.schema();
  Schema up = down;
  Names losses{kCrossEntropy, kHeadLoss};
  Names rules{kByHead};
  if (recipe.prototype_losses) losses.insert(losses.end(), {kTemporal, kGlobal});
  if (recipe.banks) {
    gldp::declare_bank(s.classes * recipe.each, s.features, down, up);
    rules = {kByLocal, kByGlobal, kByHead};
    if (recipe.inference == Inference::kGlobal) std::swap(rules[0], rules[1]);
    if (recipe.inference == Inference::kHead) std::swap(rules[0], rules[2]);
  }
  return {.steps = {{.name = kTrain, .down = down, .up = summed(up), .losses = losses}},
          .for_evaluation = down,
          .predictors = rules,
          .global_predictor = recipe.inference == Inference::kPaired ? kByGlobal : ""};
}

class GldpServer : public Server {
 public:
  GldpServer(const Setup& setup, Recipe recipe)
      : recipe_(std::move(recipe)),
        beta_(setup.config[recipe_.options.beta]),
        bases_(recipe_.shared.initial()),
        global_(setup.classes * recipe_.each, setup.features) {}

  // Every mean is unweighted.
  void round(Round& round) override {
    const Sums sums = round.sum(kTrain, round.cohort(), for_evaluation());
    recipe_.shared.average(bases_, sums);
    if (recipe_.banks) global_ = gldp::with_uploads(global_, sums, beta_);
  }

  void state(State& state) override { state("model", bases_)("global", global_.prototypes)("known", global_.known); }

  Message for_evaluation() const override {
    Tensors fields = bases_;
    if (recipe_.banks) fields.insert({{"global", global_.prototypes}, {"known", global_.known}});
    return Message(fields);
  }

 private:
  Recipe recipe_;
  double beta_;
  Tensors bases_;
  Bank global_;
};

class GldpClient : public Client {
 public:
  GldpClient(const Setup& setup, Recipe recipe)
      : config_(setup.config),
        recipe_(std::move(recipe)),
        local_(setup.classes * recipe_.each, setup.features),
        teacher_(local_) {}

  Message handle(const std::string& /*step*/, const Message& down, Context& context) override {
    Model& model = context.model();
    model.load(recipe_.shared.unpack(down.fields(), model.graph()));
    const bool new_stage = stage_.item<int64_t>() != context.stage();
    if (recipe_.prototype_losses && (new_stage || !config_[kFrozenTeacher])) teacher_ = local_;
    stage_ = scalar_of(int64_t{context.stage()});

    train_head(context);
    train_base(down, context);

    Tensors up = recipe_.shared.pack(model);
    if (!recipe_.banks) return Message(up);
    const Bank global(down["global"], down["known"]);
    ClassMeans fresh(global.known.size(0), global.prototypes.size(1));
    for_each_output(model, context.data(), [&](const Output& output, const Tensor& labels) {
      fresh.add(output.features, gldp::rows_for(output.features, labels, global, recipe_.each));
    });
    local_ = local_.folded({fresh.means(), fresh.held()}, config_[recipe_.options.beta]);
    up.insert({{"means", fresh.means()}, {"held", fresh.held()}});
    return Message(up);
  }

  void state(State& state) override {
    state("local", local_.prototypes)("local_known", local_.known);
    state("teacher", teacher_.prototypes)("teacher_known", teacher_.known)("stage", stage_);
  }

  std::vector<Predictor> predictors(const Message& down, const Model& model) const override {
    std::vector<Predictor> rules{
        {.name = kByHead, .model = model.with(recipe_.shared.unpack(down.fields(), model.graph()))}};
    if (!recipe_.banks) return rules;
    rules.push_back(gldp::nearest_in(Bank(down["global"], down["known"]), recipe_.each, kByGlobal, rules.back()));
    rules.push_back(gldp::nearest_in(local_, recipe_.each, kByLocal, rules.back()));
    return rules;
  }

 private:
  void train_head(Context& context) const {
    TrainSettings settings = context.settings();
    settings.epochs = config_[recipe_.options.head_epochs];
    settings.first_node = configured_cut(config_, context.model().graph());
    settings.weight_decay = 0;
    context.train(settings);
    if (context.losses().contains(kCrossEntropy)) context.report({{kHeadLoss, context.losses().at(kCrossEntropy)}});
  }

  void train_base(const Message& down, Context& context) const {
    TrainSettings settings = context.settings();
    settings.epochs = config_[recipe_.options.base_epochs];
    settings.end_node = configured_cut(config_, context.model().graph());
    if (!recipe_.prototype_losses) return context.train(settings);

    const Bank global(down["global"], down["known"]);
    const Tensors own = context.model().named_tensors();
    const auto through = [&](const Tensor& features) {
      return config_[kOnFeatures] ? features
                                  : at::linear(features, own.at(Graph::kHeadWeight), own.at(Graph::kHeadBias));
    };
    const double lambda = config_[kLambda];
    context.train(settings, [&](const Batch& batch, const Output& output) -> std::vector<Term> {
      const Tensor rows = gldp::rows_for(output.features, batch.labels, global, recipe_.each);
      return {{kTemporal, gldp::temporal_loss(output.features, rows, teacher_, through), config_[kWeight] * lambda},
              {kGlobal, gldp::global_loss(output.features, rows, global, config_[kByClass]),
               config_[kWeight] * (1 - lambda)}};
    });
  }

  const Config& config_;
  Recipe recipe_;
  Bank local_;
  Bank teacher_;
  Tensor stage_ = scalar_of(int64_t{-1});  // the one that it last trained in
};

Method with_halves(Method method, const Alternation& options, Recipe (*recipe)(const Setup&)) {
  method.options.insert(method.options.begin(), {&options.head_epochs, &options.base_epochs, &options.beta});
  method.resolve = [&options](Config& config) { options.resolve(config); };
  method.protocol = [recipe](const Setup& s) { return protocol(s, recipe(s)); };
  method.server = [recipe](const Setup& s) { return std::make_unique<GldpServer>(s, recipe(s)); };
  method.client = [recipe](const Setup& s) { return std::make_unique<GldpClient>(s, recipe(s)); };
  return method;
}

}  // namespace

Method gldp_method() {
  return with_halves(
      {.name = "gldp",
       .summary = "Shares a base and class prototypes, for long-tailed clients whose tasks change",
       .options = {&kLambda, &kWeight, &kOnFeatures, &kByClass, &kFrozenTeacher, &kSharedHead, &kEach, &kInference}},
      kGldp, gldp_recipe);
}

Method fedrep_method() {
  return with_halves({.name = "fedrep",
                      .summary = "Trains a private head and then a shared base, in turn",
                      .options = {&kFedRepBanks},
                      .any_width = true,
                      .private_epochs = fedrep_epochs},
                     kFedRep, fedrep_recipe);
}

}  // namespace medley
