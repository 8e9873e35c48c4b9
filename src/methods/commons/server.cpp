// The server of Commons. It keeps track of whose rows are in the sums, and gets the learner what it asks for.
#include "methods/commons/commons.h"
#include "methods/commons/learner.h"
#include "methods/commons/mixture.h"
#include "methods/commons/options.h"
#include "methods/commons/regression/pooled_regression.h"

namespace medley::commons {
namespace {

Tensor mask_of(const Cohort& clients, int64_t count) {
  return zeros({count}, DType::kBool).index_fill(0, tensor_of(Shape(clients.begin(), clients.end())), true);
}

class PoolingServer : public Server {
 public:
  explicit PoolingServer(const Setup& setup)
      : setup_(setup),
        problem_(Problem::of(setup)),
        checksum_(checksum_of(*setup.feature_map)),
        learner_(problem_),
        counted_(zeros({setup.clients}, DType::kInt64)),
        absences_(zeros({setup.clients}, DType::kInt64)),
        answered_(zeros({setup.clients}, DType::kBool)),
        last_answered_(answered_),
        regrets_(zeros({mixtures().size(0)}, DType::kFloat64)) {}

  void round(Round& round) override {
    const Sums attendance = round.sum(kAttend, round.cohort(), Message{{"checksum", scalar_of(checksum_)}});
    const Tensor stages = attendance.clients == 0 ? counted_ * 0 : stages_in(attendance);
    const Tensor present = stages.gt(0);
    absences_ = (absences_ + mask_of(round.cohort(), setup_.clients)) * present.logical_not();
    const bool fresh = add_new_rows(round, stages);
    // A wide head is refined from the next round on, so that a first one is ready soon.
    if (!fresh || problem_.refinement == Refinement::kNewton) refine(round, present);

    if (!setup_.config[kOwn]) {
      if (present.any().item<bool>()) round.send(kTrain, clients_where(present), model());
    } else if (const Sums sums = round.sum(kTrain, round.cohort(), model()); sums.clients > 0) {
      regrets_ = sums.total["regrets"];
    }
    if (!learner_.has_heads()) return;
    round.log("shrinkage", learner_.choice()[0].item<double>());
    round.log("temperature", learner_.choice()[1].item<double>());
    round.log("sites_in_sums", counted_.gt(0).sum().item<double>());
    round.log("refining", learner_.request() ? 1 : 0);
  }

  Message for_evaluation() const override {
    Tensors fields = model().fields();
    fields["regrets"] = regrets_;
    if (problem_.coefficients) {
      fields[kCoefficients] = learner_.is_logistic() ? learner_.logistic().coefficients()
                                                     : zeros({2, problem_.classes, problem_.width}, DType::kFloat64);
    }
    return Message(fields);
  }

  void state(State& state) override {
    state("counted", counted_)("absences", absences_)("regrets", regrets_);
    state("answered", answered_)("last_answered", last_answered_)("partial", partial_);
    learner_.state(state, "pooled");
  }

 private:
  static Tensor stages_in(const Sums& sums) { return sums.total["stages"].round().to(at::kLong); }

  Message model() const {
    const bool ready = learner_.has_heads();
    return {{"heads", ready ? learner_.heads() : zeros({kFits, problem_.classes, problem_.width + 1})},
            {"counts", ready ? learner_.counts() : zeros({kFits, problem_.classes}, DType::kInt64)},
            {"logistic", zeros({}, DType::kBool).fill_(learner_.is_logistic())}};
  }

  // Only the server knows whose upload arrived, so it is the one to ask, and no rows are counted twice.
  bool add_new_rows(Round& round, const Tensor& stages) {
    const Cohort newcomers = clients_where(stages.gt(counted_));
    if (newcomers.empty()) return false;
    if (std::ssize(newcomers) < setup_.fewest_in_a_sum) {
      round.warn(fmt::format(
          "the new rows of {} of the sites are not in the pooled model, which those sites still get. Under masks, "
          "sums enter only from {} sites at once: see privacy.threshold",
          newcomers.size(), setup_.fewest_in_a_sum));
      return false;
    }
    const Sums sums = round.sum(kSums, newcomers, Message{});
    if (sums.clients == 0) return false;
    counted_ = counted_.maximum(stages_in(sums));
    const Cohort judges = clients_where(stages.gt(0).logical_and(counted_.gt(0)));
    const auto ask = [&](const Request& request) { return round.sum(request.step, judges, request.down).total; };
    learner_.add(sums.total.fields(), ask, counted_.max().item<int64_t>() == 1);
    begin_pass();
    return true;
  }

  void refine(Round& round, const Tensor& present) {
    // A step down the gradient takes two sums.
    int64_t left = problem_.refinement == Refinement::kNewton ? 100 : 2 * setup_.config[kRefine];
    for (auto request = learner_.request(); request && left > 0; request = learner_.request(), --left) {
      if (!go_on_with_pass(round, *request, present)) return;
      learner_.receive(Message(partial_), answered_.equal(last_answered_));
      last_answered_ = answered_;
      begin_pass();
    }
  }

  void begin_pass() {
    answered_ = zeros({setup_.clients}, DType::kBool);
    partial_.clear();
  }

  // A pass is one sum over all sites whose rows are in the model. Where only some take part in a round, it lasts for
  // several. Returns whether it is complete.
  bool go_on_with_pass(Round& round, const Request& request, const Tensor& present) {
    constexpr int kPatience = 3;  // rounds in which a site was drawn and did not answer
    const Tensor gone = absences_.ge(kPatience).logical_and(counted_.gt(0));
    const Tensor due = counted_.gt(0).logical_and(gone.logical_or(answered_).logical_not());
    const Cohort asked = clients_where(due.logical_and(present));
    const bool whole = std::ssize(asked) == due.sum().item<int64_t>();
    // Parts of a masked sum would be sums over fewer sites than were agreed.
    if (setup_.fewest_in_a_sum > 1 && (!whole || std::ssize(asked) < setup_.fewest_in_a_sum)) {
      round.warn("the pooled model waits to be refined: under masks, all sites in it must be there in one round");
      return false;
    }
    if (!asked.empty()) {
      const Sums sums = round.sum(request.step, asked, request.down);
      if (sums.clients != std::ssize(asked)) return false;
      for (const auto& [name, total] : sums.total.fields())
        partial_[name] = partial_.contains(name) ? partial_[name] + total : total;
      answered_ = answered_.logical_or(mask_of(asked, setup_.clients));
    }
    if (!whole || partial_.empty()) return false;
    if (const Cohort missed = clients_where(gone.logical_and(answered_.logical_not())); !missed.empty()) {
      round.warn(
          fmt::format("the pooled model is refined without the sites that stay away: {}", fmt::join(missed, ", ")));
    }
    return true;
  }

  const Setup& setup_;
  Problem problem_;
  double checksum_;
  Learner learner_;
  Tensor counted_;   // for each site, the last of its stages that is in the sums, from 1
  Tensor absences_;  // for each site, the rounds running in which it was drawn and did not answer
  Tensor answered_;  // the sites in this pass so far
  Tensor last_answered_;
  Tensors partial_;  // their sum
  Tensor regrets_;
};

// The control: nothing is pooled.
class IdleServer : public Server {
 public:
  void round(Round& round) override { round.send(kTrain, round.cohort(), Message{}); }
};

}  // namespace

std::unique_ptr<Server> make_server(const Setup& setup) {
  if (!setup.config[kPool]) return make<IdleServer>(setup);
  if (setup.task != TaskKind::kClassification) return make_regression_server(setup);
  return make<PoolingServer>(setup);
}

}  // namespace medley::commons
