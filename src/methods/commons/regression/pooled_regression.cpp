#include "methods/commons/regression/pooled_regression.h"

#include <cmath>

#include "data/reading_options.h"
#include "methods/commons/commons.h"
#include "methods/commons/options.h"
#include "methods/commons/regression/fit.h"
#include "train/options.h"

namespace medley::commons {
namespace {

// Half a decade apart, from one that leaves hardly more than the intercept.
Numbers usual_penalties() { return {1e5, 3e4, 1e4, 3000, 1000, 300, 100, 30, 10, 3, 1, 0.3, 0.1, 0.03, 0.01}; }

Schema heads_schema(const RegressionProblem& problem) {
  return {weights("heads", {kFits, problem.outputs, problem.width + 1}), counts("fits", {})};
}

Schema inference_schema(const RegressionProblem& problem) {
  if (!problem.coefficients) return {};
  Schema schema{{kCoefficients, Content::kWeights, DType::kFloat64, {2, problem.outputs, problem.width}},
                metrics(kFreedom, {})};
  if (problem.task == TaskKind::kSurvival) schema.push_back(metrics(kHazardTrends, {problem.width}));
  return schema;
}

// A site has stopped answering in the middle of a fit.
class SiteLost : public std::exception {};

class RegressionServer : public Server {
 public:
  explicit RegressionServer(const Setup& setup)
      : setup_(setup),
        problem_(RegressionProblem::of(setup)),
        checksum_(checksum_of(*setup.feature_map)),
        heads_(zeros(problem_.parameters(kFits))),
        fitted_sites_(zeros({setup.clients}, DType::kBool)) {
    for (const Field& field : inference_schema(problem_))
      inference_[field.name] = zeros(field.largest_shape(), DType::kFloat64);
  }

  void round(Round& round) override {
    const Sums attendance = round.sum(kAttend, round.cohort(), Message{{"checksum", scalar_of(checksum_)}});
    if (attendance.clients > 0) fit_if_due(round, attendance.total["stages"].round().gt(0));
    round.send(kTrain, round.cohort(), model());
    if (fits_.item<int64_t>() == 0) return;
    round.log("penalty", penalty_.item<double>());
    round.log("sites_in_sums", fitted_sites_.sum().item<double>());
  }

  Message for_evaluation() const override {
    Tensors fields = model().fields();
    fields.insert(inference_.begin(), inference_.end());
    fields[kFitted] = fits_.gt(0);
    return Message(fields);
  }

  void state(State& state) override {
    state("heads", heads_)("inference", inference_)("penalty", penalty_)("fitted_sites", fitted_sites_)("fits", fits_);
  }

 private:
  Message model() const { return {{"heads", heads_}, {"fits", fits_}}; }

  // A fit is made anew when it would hold more sites than the last.
  void fit_if_due(Round& round, const Tensor& present) {
    if (present.sum().item<int64_t>() <= fitted_sites_.sum().item<int64_t>()) return;
    // The difference of two masked fits is the sum of those that are in only one of them.
    if (present.logical_xor(fitted_sites_).sum().item<int64_t>() < setup_.fewest_in_a_sum) {
      return round.warn(
          fmt::format("some sites are not in the pooled model, which they still get. Under masks, sums enter "
                      "only from {} sites at once: see privacy.threshold",
                      setup_.fewest_in_a_sum));
    }
    const Cohort sites = clients_where(present);
    try {
      const RegressionFit found = fit_regression(problem_, [&](const std::string& step, const Message& down) {
        const Sums sums = round.sum(step, sites, down);
        if (sums.clients != std::ssize(sites)) throw SiteLost();
        return sums.total;
      });
      if (!found.converged) round.warn("the pooled model has not converged. Try a larger method.commons.penalty");
      heads_ = found.heads;
      inference_ = found.inference;
      penalty_ = scalar_of(found.penalty);
      fitted_sites_ = present;
      fits_ = fits_ + 1;
    } catch (const SiteLost&) {
      round.warn("a site stopped answering while the pooled model was being fitted, so the next round begins it again");
    }
  }

  const Setup& setup_;
  RegressionProblem problem_;
  double checksum_;
  Tensor heads_;
  Tensors inference_;
  Tensor penalty_ = scalar_of(0.0);
  Tensor fitted_sites_;
  Tensor fits_ = scalar_of(int64_t{0});  // made so far
};

class RegressionSite : public Client {
 public:
  explicit RegressionSite(const Setup& setup) : setup_(setup), problem_(RegressionProblem::of(setup)) {}

  Message handle(const std::string& step, const Message& down, Context& context) override {
    if (context.data().size() == 0) return {};
    if (step == kAttend) {
      require_same_map(checksum_of(*setup_.feature_map), down["checksum"].item<double>());
      return {{"stages", zeros({setup_.clients}, DType::kInt64).index_fill(0, tensor_of(Shape{context.client()}), 1)}};
    }
    if (step != kTrain) return RegressionRows(setup_, context).answer(problem_, step, down);
    if (setup_.config[kOwn] && !alone_.defined())
      alone_ = fit_locally(RegressionRows(setup_, context), problem_.penalties, {});
    if (setup_.config[kPool] && !down["fits"].equal(fits_seen_)) adapt(down, context);
    return {};
  }

  void state(State& state) override { state("alone", alone_)("correction", correction_)("fits_seen", fits_seen_); }

  std::vector<Predictor> predictors(const Message& down, const Model& model) const override {
    std::vector<Predictor> all;
    const auto add = [&](const char* name, const Tensor& heads) {
      all.push_back(linear_predictor(name, model, setup_.feature_map, heads, 0));
    };
    if (alone_.defined() && setup_.config[kPool]) add(kAlonePredictor, alone_);
    if (setup_.config[kPool] && down["fits"].item<int64_t>() > 0) {
      add(kCommon, down["heads"]);
      add(kPersonal,
          correction_.defined() && down["fits"].equal(fits_seen_) ? down["heads"] + correction_ : down["heads"]);
    } else if (alone_.defined()) {
      add(kPersonal, alone_);
    }
    return all;
  }

 private:
  Tensor fit_locally(const RegressionRows& rows, const Numbers& penalties, const Restraint& restraint) const {
    const RegressionProblem own{problem_.task, problem_.outputs, problem_.width, penalties};
    const AskForSums ask = [&](const std::string& step, const Message& down) { return rows.answer(own, step, down); };
    return fit_regression(own, ask, restraint).heads;
  }

  // The site corrects the pooled intercepts, and the slopes only where its own rows clearly ask for that. Cox's model
  // has no intercept, and one risk score is to rank the patients of all sites.
  void adapt(const Message& down, const Context& context) {
    constexpr double kInterceptsOnly = 1e12;
    constexpr double kClearEvidence = 3;
    fits_seen_ = down["fits"].clone();
    if (problem_.task == TaskKind::kSurvival) return;
    Numbers penalties{kInterceptsOnly};
    if (setup_.config[kOwn]) std::ranges::copy(usual_penalties(), std::back_inserter(penalties));
    correction_ = fit_locally(
        RegressionRows(setup_, context).on_top_of(down["heads"]), penalties,
        {.intercept_penalty = 1, .evidence = kClearEvidence, .rows = static_cast<double>(context.data().size())});
  }

  const Setup& setup_;
  RegressionProblem problem_;
  Tensor alone_;
  Tensor correction_;
  Tensor fits_seen_ = scalar_of(int64_t{0});
};

}  // namespace

void resolve_regression(Config& config) {
  for (const Declaration* option : Declarations{&kShrinkage, &kTemperature}) {
    if (config.given(*option)) config.refuse(*option, "it is for classification. See method.commons.penalty");
  }
  if (config[options::kParticipation] < 1)
    config.refuse(options::kParticipation,
                  "for this task commons needs all sites in one round, in which it fits the whole model");
  // A resolved config spells out the default penalty.
  if (config.given(kPenalties) && config[kPenalty] != std::get<double>(kPenalty.fallback) &&
      config[kPenalties] != Numbers{config[kPenalty]})
    config.refuse(kPenalty, "method.commons.penalties is set too; keep one of them");
  config.set_default(kPenalties, config.given(kPenalty) ? Numbers{config[kPenalty]} : usual_penalties());
}

Protocol regression_protocol(const Setup& setup) {
  const RegressionProblem problem = RegressionProblem::of(setup);
  if (!setup.config[kPool]) return {.steps = {{.name = kTrain}}, .predictors = {kPersonal}};
  Protocol all{
      .steps = {{.name = kAttend, .down = {metrics("checksum", {})}, .up = summed({counts("stages", {setup.clients})})},
                {.name = kTrain, .down = heads_schema(problem)}},
      .for_evaluation = heads_schema(problem),
      .predictors = {kPersonal, kCommon}};
  std::ranges::copy(problem.steps(), std::back_inserter(all.steps));
  std::ranges::copy(inference_schema(problem), std::back_inserter(all.for_evaluation));
  all.for_evaluation.push_back({kFitted, Content::kMetrics, DType::kBool, {}});
  if (setup.config[kOwn]) all.predictors.emplace_back(kAlonePredictor);
  return all;
}

std::unique_ptr<Server> make_regression_server(const Setup& setup) { return make<RegressionServer>(setup); }

std::unique_ptr<Client> make_regression_site(const Setup& setup) { return make<RegressionSite>(setup); }

}  // namespace medley::commons
