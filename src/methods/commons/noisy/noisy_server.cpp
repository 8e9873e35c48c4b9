#include <ATen/ops/cat.h>

#include <cmath>

#include "methods/commons/commons.h"
#include "methods/commons/noisy/noisy_fit.h"
#include "methods/commons/options.h"

namespace medley::commons {
namespace {

constexpr double kMomentum = 0.8;

// The best guess at a vector that was seen with noise of this variance in each value (James and Stein).
Tensor denoised(const Tensor& seen, double variance) {
  return seen * (1 - variance * static_cast<double>(seen.numel()) / seen.square().sum().clamp_min(1e-300)).clamp_min(0);
}

// Every setting follows from the noise and from earlier noisy sums, so none costs any budget to choose.
class NoisyServer : public Server {
 public:
  explicit NoisyServer(const Setup& setup)
      : setup_(setup),
        problem_(NoisyProblem::of(setup)),
        steps_(setup.config[kSteps]),
        counts_(zeros({problem_.outputs}, DType::kFloat64)),
        start_(counts_),
        weights_(zeros({problem_.outputs, problem_.width + 1}, DType::kFloat64)),
        velocity_(weights_),
        mean_(weights_),
        head_(weights_.to(at::kFloat)) {}

  void round(Round& round) override {
    if (done() < std::ssize(problem_.order)) go_on(round);
    round.send(kTrain, round.cohort(), for_evaluation());
    round.log("gradient_steps", static_cast<double>(steps_done()));
  }

  Message for_evaluation() const override {
    return {{"head", head_}, {"counts", counts_.round().to(at::kLong)}, {"steps", scalar_of(steps_done())}};
  }

  void state(State& state) override {
    state("done", done_)("patients", patients_)("counts", counts_)("start", start_)("top_share", top_share_);
    state("coordinates", coordinates_)("weights", weights_)("velocity", velocity_)("mean", mean_)("head", head_);
  }

 private:
  int64_t done() const { return done_.item<int64_t>(); }
  int64_t steps_done() const { return std::count(problem_.order.begin(), problem_.order.begin() + done(), kGradient); }
  double patients() const { return patients_.item<double>(); }

  void go_on(Round& round) {
    const int64_t rounds_left = std::max<int64_t>(setup_.rounds - round.number() + 1, 1);
    const int64_t goal = steps_done() + (steps_ - steps_done() + rounds_left - 1) / rounds_left;
    Coordinates coordinates = coordinates_.empty() ? Coordinates::guessed(setup_) : Coordinates::from(coordinates_);
    for (bool sent = false; done() < std::ssize(problem_.order); done_ = done_ + 1) {
      const std::string& step = problem_.order[done()];
      if (step == kGradient && steps_done() == goal) break;
      if (!sent) send(round, coordinates);
      const bool takes_head = step == kGradient || step == kCalibrate;
      sent = takes_head;
      const Tensor weights = step == kGradient ? weights_ + kMomentum * velocity_ : mean_;
      const Sums sums = round.sum(step, round.cohort(),
                                  takes_head ? Message{{"head", centred_head(weights, coordinates)}} : Message());
      if (sums.clients == 0) {
        round.warn("the pooled model is not finished, since a sum with noise was not answered");
        break;
      }
      receive(step, sums, coordinates);
    }
    coordinates_ = coordinates.fields();
  }

  void send(Round& round, Coordinates& coordinates) const {
    coordinates.constant = top_share_.sqrt().to(at::kFloat);
    Tensors fields = coordinates.fields();
    fields["checksum"] = scalar_of(checksum_of(*setup_.feature_map));
    round.send(kCoordinates, round.cohort(), Message(fields));
  }

  void receive(const std::string& step, const Sums& sums, Coordinates& coordinates) {
    if (step == kTargets) return take_targets(sums);
    if (step == kCentre) return take_centre(sums, coordinates);
    if (step == kSpread) {
      const auto count = static_cast<double>(coordinates.scales.size(0));
      const double largest_of_noise = sums.noise * std::sqrt(2 * count) / patients();
      top_share_ =
          scalar_of(coordinates.flatten(sums.total["moments"] / patients(), std::max(largest_of_noise, 1 / count)));
      return;
    }
    if (step == kCalibrate) {
      const Tensor& losses = sums.total["losses"];
      if ((losses[0] - losses.min()).item<double>() > 3 * sums.noise) head_ = head_ * sharpenings()[losses.argmin()];
      return;
    }
    descend(sums);
    head_ = centred_head(mean_, coordinates);
    head_.select(1, -1).sub_(head_.slice(1, 0, -1).mv(coordinates.centre));
  }

  void take_targets(const Sums& sums) {
    patients_ = sums.total["patients"].clamp_min(sums.noise) / kOfPatients;
    const double unit = problem_.longest_targets() / kOfTargets;
    const Tensor totals = sums.total["targets"] * unit;
    const double least = std::max(unit * sums.noise, 1.0);
    counts_ = totals.clamp_min(least);
    if (problem_.task == TaskKind::kRegression) {
      start_ = denoised(totals, least * least) / patients();
    } else {
      start_ = problem_.task == TaskKind::kMultilabel ? (counts_ / (patients() - totals).clamp_min(least)).log()
                                                      : (counts_ / counts_.sum()).log();
    }
  }

  void take_centre(const Sums& sums, Coordinates& coordinates) const {
    constexpr double kUsualError = 0.7;  // of the radius' logarithm
    const double offset_unit = kLongestOffset / kOfOffset / patients();
    const double length_unit = kLongestLogarithm / kOfLength / patients();
    coordinates.move(denoised(sums.total["offset"], sums.noise * sums.noise) * offset_unit);
    const double trust = 1 / (1 + std::pow(sums.noise * length_unit / kUsualError, 2));
    const double change = trust * length_unit * sums.total["length"].item<double>();
    coordinates.radius = coordinates.radius * std::exp(std::clamp(change, -kLongestLogarithm, kLongestLogarithm));
  }

  // The steps together go as far as leaves noise of about 1 in a score, if the curvature allows that. Stopping there
  // is the model's only penalty. The result is the mean of the last ones.
  void descend(const Sums& sums) {
    const auto steps = static_cast<double>(steps_);
    const double rate_for_noise = patients() / (sums.noise * problem_.clip() * std::sqrt(steps)) * (1 - kMomentum);
    const double curvature = problem_.task == TaskKind::kRegression ? 1 : 0.5;
    const double rate = std::min(rate_for_noise, 1 / (curvature * top_share_.item<double>()));
    velocity_ = kMomentum * velocity_ - rate * problem_.clip() / patients() * sums.total["gradient"];
    weights_ = weights_ + velocity_;
    const int64_t averaged = steps_done() + 1 - (steps_ - steps_ / (problem_.table ? 2 : 8));
    mean_ = mean_ + (weights_ - mean_) / std::max<int64_t>(averaged, 1);
  }

  Tensor centred_head(const Tensor& weights, const Coordinates& coordinates) const {
    return at::cat({coordinates.apply(weights.slice(1, 0, -1)),
                    weights.slice(1, -1) * coordinates.constant + start_.unsqueeze(1)},
                   1)
        .to(at::kFloat);
  }

  const Setup& setup_;
  NoisyProblem problem_;
  int64_t steps_;
  Tensor done_ = scalar_of(int64_t{0});  // of the problem's order
  Tensor patients_ = scalar_of(1.0);
  Tensor counts_;
  Tensor start_;                        // the biases that the targets alone suggest
  Tensor top_share_ = scalar_of(0.02);  // of the variance, in any one direction
  Tensors coordinates_;
  Tensor weights_;  // in the coordinates
  Tensor velocity_;
  Tensor mean_;
  Tensor head_;
};

}  // namespace

Schema noisy_model_schema(const Setup& setup) {
  return {weights("head", {setup.classes, setup.feature_map->width() + 1}), counts("counts", {setup.classes}),
          counts("steps", {})};
}

std::unique_ptr<Server> make_noisy_server(const Setup& setup) { return make<NoisyServer>(setup); }

}  // namespace medley::commons
