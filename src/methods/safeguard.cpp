#include "methods/safeguard.h"

#include "data/options.h"

namespace medley {
namespace {

constexpr const char* kStep = "safeguard";
constexpr const char* kKept = "kept";

Protocol protocol(const Method& inner, const Setup& setup) {
  if (!setup.has_held_out) {
    setup.config.refuse(options::kValidationFraction, "train.safeguard chooses on validation data, and there is none");
  }
  Protocol outer = inner.protocol(setup);
  outer.steps.push_back({.name = kStep, .down = outer.for_evaluation});
  outer.predictors.insert(outer.predictors.begin(), kKept);
  outer.predictors.emplace_back(kAlonePredictor);
  return outer;
}

class SafeguardServer : public Server {
 public:
  explicit SafeguardServer(std::unique_ptr<Server> inner) : inner_(std::move(inner)) {}

  void start(Round& round) override { inner_->start(round); }
  void round(Round& round) override {
    inner_->round(round);
    round.send(kStep, round.cohort(), inner_->for_evaluation());
  }
  void state(State& state) override { inner_->state(state); }
  Message for_evaluation() const override { return inner_->for_evaluation(); }

 private:
  std::unique_ptr<Server> inner_;
};

class SafeguardClient : public Client {
 public:
  SafeguardClient(const Setup& setup, const Method& inner)
      : setup_(setup), inner_(inner.client(setup)), names_(inner.protocol(setup).predictors) {
    names_.emplace_back(kAlonePredictor);
  }

  Message handle(const std::string& step, const Message& down, Context& context) override {
    if (alone_.empty()) {  // as it is before the federation has had any say
      for (const auto& [name, value] : context.model().changing_tensors()) alone_[name] = value.clone();
    }
    if (step != kStep) return inner_->handle(step, down, context);
    if (!context.can_train()) return {};
    // In a context of its own it gets the batches that it would under `local`.
    Model alone = context.model().with(alone_);
    Context(setup_, alone, {.client = context.client(), .data = context.data(), .round = context.round()}).train();
    choose(candidates(down, context.model()), context.held_out());
    return {};
  }

  void state(State& state) override {
    inner_->state(state);
    state("safeguard/alone", alone_)("safeguard/choice", choice_);
  }

  std::vector<Predictor> predictors(const Message& down, const Model& model) const override {
    std::vector<Predictor> all = candidates(down, model);
    auto kept = std::ranges::find(all, names_[choice_.item<int64_t>()], &Predictor::name);
    if (kept == all.end()) kept = all.begin();
    if (kept != all.end()) all.push_back({kKept, kept->model, kept->decide});
    return all;
  }

 private:
  // The model that was trained alone comes first, and so wins ties.
  std::vector<Predictor> candidates(const Message& down, const Model& model) const {
    std::vector<Predictor> all = inner_->predictors(down, model);
    if (!alone_.empty()) all.insert(all.begin(), {.name = kAlonePredictor, .model = model.with(alone_)});
    return all;
  }

  void choose(const std::vector<Predictor>& all, const View& validation) {
    const int64_t best = validation.size() == 0 ? 0 : mark(all, validation).sum(1).argmax().item<int64_t>();
    choice_ = scalar_of<int64_t>(std::ranges::find(names_, all[best].name) - names_.begin());
  }

  const Setup& setup_;
  std::unique_ptr<Client> inner_;
  Names names_;  // the method's predictors, and kAlonePredictor
  Tensors alone_;
  Tensor choice_ = scalar_of(int64_t{0});  // among names_
};

}  // namespace

Method safeguarded(Method method, const Config& config) {
  if (!config[options::kSafeguard] || method.name == "local" || method.safeguards_itself) return method;
  const auto inner = std::make_shared<const Method>(method);
  method.stateless = false;
  method.protocol = [inner](const Setup& setup) { return protocol(*inner, setup); };
  method.server = [inner](const Setup& setup) { return std::make_unique<SafeguardServer>(inner->server(setup)); };
  method.client = [inner](const Setup& setup) { return std::make_unique<SafeguardClient>(setup, *inner); };
  return method;
}

}  // namespace medley
