// What the methods that average weights have in common. Weights are averaged within each architecture.
#pragma once

#include "methods/internals.h"

namespace medley {

/// Throws InputError unless all clients have one architecture.
void require_one_architecture(const Setup& setup, std::string_view method);

/// The fields by which some or all of the networks' tensors travel. With several architectures, a field's name begins
/// with its architecture's.
class SharedWeights {
 public:
  /// `end` gives the first node of a network that stays private. By default nothing does.
  explicit SharedWeights(const Setup& setup, const std::function<int(const Graph&)>& end = {});

  /// Everything before model.cut.
  static SharedWeights base(const Setup& setup);

  /// The first client of each architecture.
  const Cohort& founders() const { return founders_; }
  const Schema& schema() const { return schema_; }
  /// The schema as a sum that is weighted by each client's number of samples.
  Upload weighted_upload() const;

  /// The fields of one model.
  Tensors pack(const Model& model) const;
  /// The same for a weighted upload.
  Tensors pack_weighted(const Context& context) const;
  /// The tensors among `fields` that belong to this network, under its own names.
  Tensors unpack(const Tensors& fields, const Graph& graph) const;

  /// The fields of the founders' first models.
  Tensors initial() const;
  /// Replaces or adds each field that anyone uploaded by its mean.
  void average(Tensors& fields, const Sums& sums) const;

 private:
  std::string prefix(const Graph& graph) const { return founders_.size() > 1 ? graph.name() + '/' : ""; }

  const Setup& setup_;
  Cohort founders_;
  Schema schema_;
};

/// For Method::resolve. The server's weights replace each client's in round 1, and with them any pre-training.
void without_pretraining(Config& config);

/// A server whose round is one step: it sends the shared weights, and replaces them by the mean of what comes back.
class WeightServer : public Server {
 public:
  static constexpr const char* kTrain = "train";

  /// That step, with a weighted upload.
  static Protocol protocol(const SharedWeights& shared, const Names& losses, const Names& predictors);

  explicit WeightServer(SharedWeights shared) : shared_(std::move(shared)), weights_(shared_.initial()) {}

  void round(Round& round) override { shared_.average(weights_, round.sum(kTrain, round.cohort(), Message(weights_))); }
  void state(State& state) override { state("model", weights_); }
  Message for_evaluation() const override { return Message(weights_); }

 private:
  SharedWeights shared_;
  Tensors weights_;
};

}  // namespace medley
