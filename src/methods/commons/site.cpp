// A site of Commons. It answers the server with sums, trains what is its own, and mixes its predictor.
#include <ATen/ops/stack.h>

#include <cmath>

#include "data/options.h"
#include "data/split/partition.h"
#include "medley/errors.h"
#include "methods/commons/commons.h"
#include "methods/commons/local_head.h"
#include "methods/commons/mixture.h"
#include "methods/commons/options.h"
#include "methods/commons/regression/pooled_regression.h"
#include "train/public.h"

namespace medley::commons {
namespace {

// A site's local head has no evidence on a class that it lacks, and must not overrule the others on it.
Tensor open_to_all_classes(const Tensor& heads) {
  Tensor open = heads.clone();
  const Tensor bias = open.select(2, -1);
  const Tensor barred = bias.le(kNever / 2);
  bias.copy_(bias.masked_fill(barred, -kNever).amin(1, true).expand_as(bias).where(barred, bias));
  return open;
}

Tensor with_bias(const Tensor& heads, const Tensor& added) {
  Tensor shifted = heads.clone();
  shifted.select(2, -1).add_(added);
  return shifted;
}

// A site's counts are a noisy guide to its class mix where that is much like the federation's. So they are joined by as
// many rows of the pooled mix as makes them likeliest, under a Dirichlet-multinomial model.
Tensor shrunk_prior(const Tensor& counts, const Tensor& pooled_counts) {
  const Tensor mix = log_prior(pooled_counts).to(at::kDouble).exp();
  const Tensor added = tensor_of(Numbers{0, 1, 2, 3, 4, 5, 6, 7, 8}).mul(2).exp2().view({-1, 1, 1}) * mix;
  const Tensor likelihoods =
      ((counts + added).lgamma() - added.lgamma()).sum(2) - ((counts + added).sum(2).lgamma() - added.sum(2).lgamma());
  const Tensor best = added[likelihoods.select(1, kTuning).argmax().item<int64_t>()];
  return (counts + best.clamp_min(0.1)).log().log_softmax(1).to(at::kFloat);
}

class Site : public Client {
 public:
  explicit Site(const Setup& setup)
      : setup_(setup),
        problem_(Problem::of(setup)),
        // A large Gram matrix that only `medley extend` could need is not worth every checkpoint.
        local_(problem_, has_stages(setup.config) || setup.type.modality == Modality::kTable),
        counts_(zeros({kFits, problem_.classes}, DType::kInt64)),
        losses_(zeros({mixtures().size(0)}, DType::kFloat64)),
        earlier_losses_(losses_) {}

  Message handle(const std::string& step, const Message& down, Context& context) override {
    if (context.data().size() == 0) return {};
    const SiteRows rows = rows_in(context);
    if (step == kTrain) return train(down, rows, context);
    if (step != kAttend && step != kSums) return answer(problem_, step, down, rows);
    if (step == kAttend) {
      if (!checksum_) checksum_ = checksum_of(*setup_.feature_map);
      require_same_map(*checksum_, down["checksum"].item<double>());
    }
    Tensors up = step == kSums ? sums_of(problem_, rows) : Tensors();
    up["stages"] = zeros({setup_.clients}, DType::kInt64);
    up["stages"][context.client()].fill_(context.stage() + 1);
    return Message(up);
  }

  void state(State& state) override {
    state("counts", counts_)("stage", stage_)("fitted_stage", fitted_stage_)("intercepts", intercepts_);
    state("losses", losses_)("earlier_losses", earlier_losses_)("with_network", with_network_);
    local_.state(state);
  }

  std::vector<Predictor> predictors(const Message& down, const Model& model) const override {
    std::vector<Predictor> all;
    const Tensor prior = log_prior(counts_);
    const Tensor losses = losses_ + earlier_losses_;
    const bool with_network = with_network_.item<bool>();
    const bool pooled = has_pooled_heads(down);
    if (setup_.config[kOwn]) all.push_back({.name = kOwnNetworkName, .model = model});
    if (local_.heads().defined()) {
      const Tensor shares = shares_alone(losses, with_network);
      if (!pooled) all.push_back(mixed(kPersonal, model, local_.heads() * 0, shares));
      if (setup_.config[kPool]) all.push_back(mixed(kAlonePredictor, model, local_.heads() * 0, shares));
    }
    if (!pooled) return all;

    const Tensor own_heads = with_bias(down["heads"], offsets(down));
    all.push_back(linear(kBalanced, model, down["heads"], 0));
    all.push_back(linear(kCommon, model, with_bias(down["heads"], log_prior(down["counts"])), 0));
    all.push_back(linear(kCommonPrior, model, own_heads, 0));
    all.push_back(local_.heads().defined() ? mixed(kPersonal, model, with_bias(own_heads, -prior),
                                                   shares_in_federation(losses, down["regrets"], with_network))
                                           : linear(kPersonal, model, own_heads, 0));
    return all;
  }

 private:
  bool has_pooled_heads(const Message& down) const { return setup_.config[kPool] && down["counts"].any().item<bool>(); }

  // It counts the rows of a stage when it first meets it.
  SiteRows rows_in(const Context& context) {
    const FeatureMap& map = *setup_.feature_map;
    SiteRows rows{.training = {map, context.data()},
                  .validation = {map, context.held_out()},
                  .own_validation = setup_.config[options::kCommonValidation] == 0};
    if (stage_.item<int64_t>() < context.stage()) {
      counts_ = counts_ + rows.training.counts(problem_.classes);
      if (const LabelledFeatures* added = rows.added_by(kFinal)) counts_[kFinal].add_(added->counts(problem_.classes));
      stage_ = scalar_of(int64_t{context.stage()});
      intercepts_ = Tensor();
    }
    rows.counts = counts_;
    return rows;
  }

  // What the site adds to the pooled heads' scores. One that has not yet taken part knows only the pooled prior.
  Tensor offsets(const Message& down) const {
    if (down["logistic"].item<bool>() && intercepts_.defined()) return intercepts_;
    return stage_.item<int64_t>() < 0 ? log_prior(down["counts"]) : shrunk_prior(counts_, down["counts"]);
  }

  Message train(const Message& down, const SiteRows& rows, Context& context) {
    if (has_pooled_heads(down) && down["logistic"].item<bool>())
      intercepts_ = site_intercepts(problem_, down["heads"], log_prior(down["counts"]), rows);
    if (!setup_.config[kOwn] || !context.can_train()) return {};

    // In a context of its own the network gets the batches that it would under `local`.
    Context alone(setup_, context.model(),
                  {.client = context.client(), .data = context.data(), .round = context.round()});
    alone.train();
    context.report(alone.losses());

    if (fitted_stage_.item<int64_t>() < context.stage()) {
      // The network forgets the earlier stages, and this stage's validation rows cannot show that.
      with_network_ = zeros({}, DType::kBool).fill_(!local_.heads().defined());
      earlier_losses_ = earlier_losses_ + losses_;
      local_.add(rows);
      fitted_stage_ = scalar_of(int64_t{context.stage()});
    }
    score_mixtures(down, rows, context);
    if (!setup_.config[kPool]) return {};
    return {{"regrets", regrets_of(losses_, rows.validation.size())}};
  }

  void score_mixtures(const Message& down, const SiteRows& rows, const Context& context) {
    losses_ = zeros(losses_.sizes().vec(), DType::kFloat64);
    if (rows.validation.size() == 0) return;
    const Tensor prior = log_prior(counts_);
    const Tensor local = open_to_all_classes(local_.heads())[kTuning];
    const Tensor pooled = has_pooled_heads(down) ? with_bias(down["heads"], offsets(down) - prior)[kTuning] : local * 0;
    Tensor network = logits_for(context.model(), context.held_out()) - prior[kTuning];
    if (!network.isfinite().all().item<bool>()) with_network_ = zeros({}, DType::kBool);
    if (!with_network_.item<bool>()) network.zero_();
    int64_t first = 0;
    rows.validation.for_each([&](const Tensor& features, const Tensor& labels) {
      const Tensor evidence = at::stack(
          {scores_of(pooled, features), scores_of(local, features), network.narrow(0, first, labels.size(0))});
      losses_ += mixture_losses(evidence, rows.validation_prior(), labels, mixtures())[0];
      first += labels.size(0);
    });
  }

  Predictor mixed(const char* name, const Model& model, const Tensor& pooled_evidence, const Tensor& shares) const {
    const auto share = [&](Source source) { return shares[source].item<double>(); };
    const Tensor prior = log_prior(counts_);
    const Tensor heads = share(kPooledHead) * pooled_evidence + share(kLocalHead) * open_to_all_classes(local_.heads());
    return linear(name, model, with_bias(heads, prior - share(kOwnNetwork) * prior[kTuning]), share(kOwnNetwork));
  }

  Predictor linear(const char* name, const Model& model, const Tensor& heads, double network_share) const {
    return linear_predictor(name, model, setup_.feature_map, heads, network_share);
  }

  const Setup& setup_;
  Problem problem_;
  LocalHead local_;
  std::optional<double> checksum_;                // of the feature map, once it is needed
  Tensor counts_;                                 // [fits, classes], over all stages so far
  Tensor stage_ = scalar_of(int64_t{-1});         // the latest in those
  Tensor fitted_stage_ = scalar_of(int64_t{-1});  // the latest in the local head
  Tensor intercepts_;
  Tensor losses_;  // of each mixture, on this stage's validation rows
  Tensor earlier_losses_;
  Tensor with_network_ = zeros({}, DType::kBool);
};

}  // namespace

std::unique_ptr<Client> make_site(const Setup& setup) {
  if (setup.task != TaskKind::kClassification) return make_regression_site(setup);
  return make<Site>(setup);
}

}  // namespace medley::commons
