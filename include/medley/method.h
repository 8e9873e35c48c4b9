// What a federated method is to medley: a server half and a client half that meet only through declared messages.
// A method has no sockets, files, threads, seeds or printing. docs/adding-a-method.md walks through one.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "medley/config.h"
#include "medley/errors.h"
#include "medley/message.h"
#include "medley/training.h"

namespace medley {

class Generator;

/// What networks take from files.
struct Pretrained {
  /// By a network's name, the tensors that replace its random ones. All frozen ones are among them.
  std::map<std::string, Tensors> weights;
  /// Every file that a network or its weights were read from. The run records their hashes.
  Names files;
};

/// What all parties know before round 1. It outlives every Server and Client.
struct Setup {
  Config config;
  int64_t seed = 0;
  int64_t classes = 0;
  int64_t features = 0;  ///< 0 if the networks differ in it, which only a method with `any_width` meets.
  int clients = 0;
  int64_t most_samples = 0;                    ///< In any client's training set.
  Networks networks;                           ///< Dealt to clients in turn.
  Executor executor = Executor::kCpu;          ///< One that can run every network.
  View public_data;                            ///< Without labels. It is empty if there is none.
  bool images = false;                         ///< Whether the samples are grey or colour images.
  bool has_held_out = false;                   ///< Whether any client has something to rank itself on.
  std::shared_ptr<const Generator> generator;  ///< If the method has one.
  SampleType type;
  TaskKind task = TaskKind::kClassification;
  Pretrained pretrained;
  std::shared_ptr<const FeatureMap> feature_map;  ///< If the method has one.
  int64_t fewest_in_a_sum = 1;                    ///< Of clients. Under masks, a sum over fewer is given up.
  int64_t rounds = 0;                             ///< That the run is to have. It may be resumed with more.
  bool executor_by_network = false;  ///< Whether each network runs on the fastest executor that can run it.
  /// By a network's name, what its frozen part makes of the samples.
  std::map<std::string, std::shared_ptr<const FeatureMap>> frozen_features;

  const Graph& network_of(int client) const { return *networks[client % networks.size()]; }
  /// The model that a client starts from.
  Model initial_model(int client) const;
  /// The client's network on these tensors, which are all but the frozen ones.
  Model model_of(int client, Tensors changing) const;
  Executor executor_for(const Graph& network) const;
  /// Its head alone, under the names Graph::kHeadWeight and Graph::kHeadBias.
  Tensors initial_head(int client) const;
};

using Cohort = std::vector<int>;

/// What the server sends: one message for all, or one for each client. Of fields that are declared for one
/// architecture, a client gets only its own.
using Down = std::variant<Message, std::function<Message(int client)>>;

struct Reply {
  int client;
  Message message;
};

/// The total of the usable uploads, added in client order in float64.
struct Sums {
  int clients = 0;  ///< How many were added. With none, `total` has no fields.
  Message total;
  /// For each field, the sum of its senders' weights, or their number if the upload has no weight.
  std::map<std::string, double> weights;
  double noise = 0;  ///< Of a bounded sum: the standard deviation of the noise in each value.

  /// float32.
  Tensor mean(const std::string& field) const { return (total[field] / weights.at(field)).to(at::kFloat); }
};

/// The server's handle on a round. Clients that are too small to train, that abstain, or whose numbers are not finite
/// are left out of every result, so a result may be empty.
class Round {
 public:
  virtual ~Round() = default;

  /// From 1; 0 during Server::start.
  virtual int number() const = 0;
  /// Whether the run is to end here. It may be resumed later, so state must not depend on this.
  virtual bool is_last() const = 0;
  /// The clients drawn for this round, in order. During Server::start it is everybody.
  virtual const Cohort& cohort() const = 0;
  virtual Stream stream(std::string_view purpose) const = 0;
  /// Records a figure of the server's own, such as its loss, in this round's metrics.
  virtual void log(const std::string& name, double value) = 0;
  /// The same for a list or a matrix.
  virtual void log(const std::string& name, const Tensor& values) = 0;
  /// Saves images of one size side by side in the run folder. The name has only letters, digits and hyphens.
  virtual void show(const std::string& name, const std::vector<Image>& images) = 0;
  /// Tells the user of something that will spoil the result. The same text is told only once.
  virtual void warn(const std::string& text) = 0;

  /// Runs a step whose upload is summed.
  virtual Sums sum(const std::string& step, const Cohort& cohort, const Down& down) = 0;
  /// Runs a step whose upload is individual. The replies are in client order.
  virtual std::vector<Reply> gather(const std::string& step, const Cohort& cohort, const Down& down) = 0;
  /// Runs a step with no upload.
  virtual void send(const std::string& step, const Cohort& cohort, const Down& down) = 0;
};

class Server {
 public:
  virtual ~Server() = default;

  /// Runs once, before round 1.
  virtual void start(Round& /*round*/) {}
  /// Runs once in each round, or under the cyclic schedule once for each stage of it.
  virtual void round(Round& round) = 0;
  virtual void state(State& /*state*/) {}
  /// What the clients need in order to predict as things stand.
  virtual Message for_evaluation() const { return {}; }
};

/// Whose step it is, when, and with which data.
struct Turn {
  int client = 0;
  View data;
  View held_out;
  int round = 1;
  int exchange = 0;  ///< How many came before it in the round.
  int stage = 0;
  bool can_train = true;
  /// Under DP-SGD `data` is empty. This then trains on it, and `samples` is its size with noise.
  std::function<void(Model&, const TrainSettings&)> train_privately;
  int64_t samples = 0;
};

/// A client's handle on what is its own, during one step. The model is saved for it.
class Context {
 public:
  Context(const Setup& setup, Model& model, Turn turn) : setup_(setup), model_(model), turn_(std::move(turn)) {}

  int client() const { return turn_.client; }
  int round() const { return turn_.round; }
  Model& model() const { return model_; }
  /// A number that changes whenever the client's data does.
  int stage() const { return turn_.stage; }
  /// The training samples of this stage. Test samples are out of a method's reach.
  const View& data() const { return turn_.data; }
  bool can_train() const { return turn_.can_train; }
  /// Their number, by which to weight an upload.
  int64_t samples() const { return turn_.train_privately ? turn_.samples : turn_.data.size(); }
  /// The common validation set or, without one, the client's own validation samples of this stage.
  const View& held_out() const { return turn_.held_out; }
  /// The model's accuracy on those.
  std::optional<double> held_out_accuracy() const;

  /// Draws that differ from client to client and from step to step.
  Stream stream(std::string_view purpose) const;
  /// Draws that are the same for this client in every step.
  Stream fixed_stream(std::string_view purpose) const;
  /// Draws that are the same for all clients in every step of this round.
  Stream common_stream(std::string_view purpose) const;

  /// How the config has this client train in this round.
  TrainSettings settings() const { return TrainSettings::from(setup_.config, client(), round()); }
  /// Trains the model as the config says, on its objective plus `extra`, and reports the terms.
  void train(const ExtraTerms& extra = {});
  void train(const TrainSettings& settings, const ExtraTerms& extra = {});
  /// Reports loss terms that were computed in another way. They replace earlier ones of the same names.
  void report(const Losses& losses);
  const Losses& losses() const { return losses_; }

 private:
  const Setup& setup_;
  Model& model_;
  Turn turn_;
  Losses losses_;
  int trainings_ = 0;
};

class Client {
 public:
  virtual ~Client() = default;

  /// Does a step's work and returns its upload. Returning an empty message abstains.
  virtual Message handle(const std::string& step, const Message& down, Context& context) = 0;
  virtual void state(State& /*state*/) {}
  /// The protocol's predictors, or those of them that exist yet. Neither they nor this may change the model or
  /// `down`, which clients may share.
  virtual std::vector<Predictor> predictors(const Message& down, const Model& model) const = 0;
};

/// A row in the table of methods.
struct Method {
  std::string name;
  std::string summary;
  Declarations options;  ///< Each with a key under "method.NAME.".
  /// Optional: sets the defaults that the method has for general keys, or that depend on other keys.
  std::function<void(Config&)> resolve;
  /// Throws InputError if the method cannot run in this setup.
  std::function<Protocol(const Setup&)> protocol;
  std::function<std::unique_ptr<Server>(const Setup&)> server;
  std::function<std::unique_ptr<Client>(const Setup&)> client;
  bool any_width = false;  ///< Whether it can run on networks whose features differ in width.
  bool any_head = false;   ///< Whether it can run on heads with a hidden layer.
  /// Optional: loads Setup::generator before the protocol is asked for.
  std::function<std::shared_ptr<const Generator>(const Setup&)> generator;
  /// Other names for it in lower case, such as HtFLlib's, each with the KEY=VALUE settings that it stands for.
  std::map<std::string, Names> aliases;
  /// Whether clients remember nothing between steps, because the server sends all of the model each time. They are then
  /// neither kept nor saved, their model holds NaN until they load it, and their state() must list nothing.
  bool stateless = false;
  /// Optional: makes Setup::feature_map, which may keep so many bytes in memory. It may record its defaults in the
  /// config and its files among the pre-trained ones.
  std::function<std::shared_ptr<const FeatureMap>(Setup&, int64_t memory)> feature_map;
  /// Whether its sums are sufficient statistics, which noise, clipping or a median would turn into nonsense.
  bool exact_sums = false;
  /// Whether it has a predictor kAlonePredictor and falls back on it, so that train.safeguard has nothing to add.
  bool safeguards_itself = false;
  /// Whether it needs no classes, and so runs on regression, multi-label and survival data too. Its predictors must
  /// then be Rules, and `Setup::classes` is the number of outputs.
  bool any_task = false;
  /// Optional, and it lets the method run under DP-SGD: the epochs for which a client trains in a round. Clients must
  /// need their samples only for Context::train() without extra terms, and for Context::samples().
  std::function<int64_t(const Config&)> private_epochs;
  /// Whether all of its uploads are bounded() when the config protects records or groups.
  bool bounded_sums = false;
};

/// For Method::server and Method::client: builds a T, from the setup if it takes one.
template <class T>
std::unique_ptr<T> make(const Setup& setup) {
  if constexpr (std::is_constructible_v<T, const Setup&>) {
    return std::make_unique<T>(setup);
  } else {
    return std::make_unique<T>();
  }
}

using Methods = std::vector<Method>;

}  // namespace medley
