// RAHFL (arXiv 2503.09206): clients train on the robust objective, and each learns on the public set only from the
// peers that score at least as well as it does. With every peer as a teacher and plain cross-entropy it is the
// symmetric exchange, HFL. docs/rahfl.md says what is the paper's and what is ours.
#include <cmath>

#include "data/options.h"
#include "methods/parts/distillation.h"
#include "methods/table.h"

namespace medley {
namespace {

using namespace distillation;

enum class Collaboration : uint8_t { kAsymmetric, kSymmetric, kNone };

constexpr const char* kRank = "rank";

const MutualOptions kRahfl("rahfl");
const MutualOptions kHfl("hfl");
const Option<int64_t> kPretrain{"method.rahfl.pretrain_epochs", std::nullopt,
                                "Replaces `train.pretrain_epochs`, whose default here is 40, for this method alone.",
                                options::kPretrainEpochs.allowed};
const Choice<Collaboration> kCollaboration{
    "method.rahfl.collaboration",
    {{"asymmetric", Collaboration::kAsymmetric},
     {"symmetric", Collaboration::kSymmetric},
     {"none", Collaboration::kNone}},
    "Learn from the peers that score at least as well, from all peers, or from none."};
const Option<int64_t> kRankEvery{"method.rahfl.rank_every", 1, "Tf: the rounds for which a transfer matrix is kept.",
                                 at_least(1)};
const Option<bool> kResetOptimizer{"method.rahfl.reset_optimizer", false,
                                   "Start the optimiser afresh at every public batch, as the reference code does."};

void resolve(Config& config) {
  if (config.given(kPretrain)) config.set(options::kPretrainEpochs, config[kPretrain]);
  set_defaults(config);
  config.set_default(options::kObjective, "robust");
  if (config[kCollaboration] == Collaboration::kAsymmetric && config[options::kCommonValidation] == 0) {
    config.set_default(options::kValidationFraction, 0.1);
  }
}

Protocol protocol(const Setup& setup) {
  const Collaboration collaboration = setup.config[kCollaboration];
  if (collaboration == Collaboration::kNone) {
    return {.steps = {{.name = kTrain, .losses = {kCrossEntropy}}}, .predictors = {kOwnHead}};
  }
  Protocol steps = mutual_protocol(setup, kRahfl);
  if (collaboration == Collaboration::kSymmetric) return steps;
  if (!setup.has_held_out) {
    setup.config.refuse(
        options::kValidationFraction,
        "rahfl ranks its clients on validation data, never on test data, and there is none. Raise this, or set "
        "split.common_validation");
  }
  steps.steps.insert(steps.steps.begin(), {.name = kRank, .up = individual({metrics("accuracy", {})})});
  return steps;
}

// M[k][j] is true if k learns from j. A score of −1, for a client that could not be ranked, teaches nobody.
Tensor transfer_matrix(const Tensor& scores) {
  return scores.unsqueeze(1).le(scores).logical_and(scores >= 0).fill_diagonal_(false);
}

class TransferServer : public Server {
 public:
  TransferServer(const Setup& setup, const MutualOptions& options, Collaboration collaboration)
      : setup_(setup),
        options_(options),
        collaboration_(collaboration),
        scores_(zeros({setup.clients}, DType::kFloat64)),
        ranked_in_(zeros({setup.clients}, DType::kInt64)) {}

  void round(Round& round) override {
    if (collaboration_ == Collaboration::kAsymmetric) rank(round);
    if (collaboration_ != Collaboration::kNone) {
      round.log("transfer_matrix", transfer_matrix(scores_of(round.cohort())));
      collaborate(round, setup_, options_, [&](const std::vector<Reply>& replies, int64_t /*batch*/) {
        Cohort present(replies.size());
        std::ranges::transform(replies, present.begin(), &Reply::client);
        const Tensor matrix = transfer_matrix(scores_of(present)).to(at::kDouble);
        return matrix / matrix.sum(1, true).clamp_min(1);
      });
    }
    round.send(kTrain, round.cohort(), Message{});
  }

  void state(State& state) override { state("scores", scores_)("ranked_in", ranked_in_); }

 private:
  Tensor scores_of(const Cohort& clients) const {
    return scores_.index_select(0, tensor_of(std::vector<int64_t>(clients.begin(), clients.end())));
  }

  // A client is ranked when it first takes part in each period of Tf rounds.
  void rank(Round& round) {
    const int64_t period = 1 + (round.number() - 1) / setup_.config[kRankEvery];
    Cohort due;
    for (const int client : round.cohort()) {
      if (ranked_in_[client].item<int64_t>() == period) continue;
      due.push_back(client);
      ranked_in_[client] = period;
      scores_[client] = -1;
    }
    for (const auto& [client, reply] : round.gather(kRank, due, Message{})) scores_[client] = reply["accuracy"];
    const Tensor scores = scores_of(round.cohort());
    round.log("ranking_accuracies", scores.masked_fill(scores < 0, NAN));
  }

  const Setup& setup_;
  const MutualOptions& options_;
  Collaboration collaboration_;
  Tensor scores_;  // all equal unless clients are ranked, which makes the exchange symmetric
  Tensor ranked_in_;
};

class RahflClient : public MutualClient {
 public:
  explicit RahflClient(const Setup& setup) : MutualClient(setup, kRahfl, !setup.config[kResetOptimizer]) {}

  Message handle(const std::string& step, const Message& down, Context& context) override {
    if (step != kRank) return MutualClient::handle(step, down, context);
    const std::optional<double> accuracy = context.can_train() ? context.held_out_accuracy() : std::nullopt;
    return accuracy ? Message{{"accuracy", scalar_of(*accuracy)}} : Message();
  }
};

}  // namespace

Method rahfl_method() {
  return {
      .name = "rahfl",
      .summary = "Trains robustly on corrupted images, and distils on public data from better peers only",
      .options = {&kPretrain, &kCollaboration, &kRankEvery, &kRahfl.every_batch, &kRahfl.weight, &kResetOptimizer},
      .resolve = resolve,
      .protocol = protocol,
      .server = [](const Setup& s) { return std::make_unique<TransferServer>(s, kRahfl, s.config[kCollaboration]); },
      .client = make<RahflClient>,
      .any_width = true};
}

Method hfl_method() {
  return {.name = "hfl",
          .summary = "Symmetric exchange: every client distils on public data from all the others",
          .options = {&kHfl.every_batch, &kHfl.weight},
          .resolve = set_defaults,
          .protocol = [](const Setup& s) { return mutual_protocol(s, kHfl); },
          .server = [](const Setup& s) { return std::make_unique<TransferServer>(s, kHfl, Collaboration::kSymmetric); },
          .client = [](const Setup& s) { return std::make_unique<MutualClient>(s, kHfl); },
          .any_width = true,
          .private_epochs = configured_epochs};
}

}  // namespace medley
