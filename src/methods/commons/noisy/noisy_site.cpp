#include "methods/commons/commons.h"
#include "methods/commons/mixture.h"
#include "methods/commons/noisy/noisy_fit.h"

namespace medley::commons {
namespace {

class NoisySite : public Client {
 public:
  NoisySite(const Setup& setup, std::unique_ptr<Client> own) : setup_(setup), own_(std::move(own)) {}

  // A site without rows answers too, since silence would tell that it has none.
  Message handle(const std::string& step, const Message& down, Context& context) override {
    if (step == kTrain) {
      own_->handle(step, as_without_noise(down), context);
    } else if (step == kCoordinates) {
      take_coordinates(down);
    } else if (!coordinates_.empty()) {
      const Coordinates coordinates = Coordinates::from(coordinates_);
      return BoundedSums(setup_, context.data(), coordinates, lengths_).answer(step, down);
    }
    return {};
  }

  void state(State& state) override {
    own_->state(state);
    state("coordinates", coordinates_)("lengths", lengths_);
  }

  std::vector<Predictor> predictors(const Message& down, const Model& model) const override {
    return own_->predictors(as_without_noise(down), model);
  }

 private:
  void take_coordinates(const Message& down) {
    require_same_map(checksum_of(*setup_.feature_map), down["checksum"].item<double>());
    const auto is_unchanged = [&](const auto& field) { return field.second.equal(down[field.first]); };
    if (!coordinates_.empty() && std::ranges::all_of(coordinates_, is_unchanged)) return;
    const Coordinates given = Coordinates::from(down.fields());
    given.require_sound();
    for (const auto& [name, values] : given.fields()) coordinates_[name] = values.clone();
    lengths_ = Tensor();
  }

  // There is one fit, which has seen no validation row, and no word of how the other sites mix their predictors.
  Message as_without_noise(const Message& down) const {
    const Tensor heads = down["head"].repeat({kFits, 1, 1});
    if (setup_.task != TaskKind::kClassification) return {{"heads", heads}, {"fits", down["steps"]}};
    const Tensor counts = down["counts"].repeat({kFits, 1}) * down["steps"].gt(0);
    heads.select(2, -1).sub_(log_prior(counts));
    return {{"heads", heads},
            {"counts", counts},
            {"logistic", zeros({}, DType::kBool).fill_(Problem::of(setup_).refinement == Refinement::kNewton)},
            {"regrets", zeros({mixtures().size(0)}, DType::kFloat64)}};
  }

  const Setup& setup_;
  std::unique_ptr<Client> own_;
  Tensors coordinates_;
  Tensor lengths_;
};

}  // namespace

std::unique_ptr<Client> make_noisy_site(const Setup& setup, std::unique_ptr<Client> own) {
  return std::make_unique<NoisySite>(setup, std::move(own));
}

}  // namespace medley::commons
