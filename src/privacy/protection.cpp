#include "privacy/protection.h"

#include <cmath>

#include "core/schema.h"
#include "core/text.h"
#include "data/reading.h"
#include "medley/errors.h"
#include "privacy/accountant.h"
#include "privacy/allocation.h"
#include "privacy/envelope.h"
#include "privacy/masks.h"
#include "privacy/options.h"

namespace medley::privacy {
namespace {

using namespace options;

// One of the method's steps, and how its upload travels.
struct Covered {
  Step step;
  std::optional<Envelope> envelope;    // if there is noise for whole sites
  std::optional<GaussianNoise> noise;  // if the sum is bounded for each patient
  MaskedStep sum;                      // with the fields as they are before any masks
};

// The method's protocol under a config.
class Terms {
 public:
  Terms(const Method& method, const Setup& given)
      : setup(given),
        config(given.config),
        protocol(method.protocol(given)),
        private_epochs(protects_patients(config) && method.private_epochs ? method.private_epochs(config) : 0) {
    std::vector<Step> steps;
    for (Step step : protocol.steps) {
      Covered& covered = covered_[step.name] = {.step = step};
      if (has_noise(config)) step.losses.clear();  // They are withheld.
      if (step.up.kind != Upload::Kind::kNone) {
        require_fit(method, covered.step);
        add_noise_to(step, covered, method);
        covered.sum = masked_step(step);
      }
      const bool masked = config[kSecureSum] && step.up.kind != Upload::Kind::kNone;
      for (Step part : masked ? covered.sum.steps(step.down, step.losses) : std::vector{step}) {
        if (part.name == step.name)
          std::tie(part.up.budget_share, part.up.times) = std::tie(step.up.budget_share, step.up.times);
        steps.push_back(std::move(part));
      }
    }
    protocol.steps = std::move(steps);
  }

  const Covered& operator[](const std::string& step) const {
    const auto found = covered_.find(step);
    if (found == covered_.end()) throw RunError("the protocol declares no step \"{}\"", step);
    return found->second;
  }
  double deviation() const { return config[kNoise] * config[kClip]; }

  const Setup& setup;
  const Config& config;
  Protocol protocol;       // as it goes over the wire
  int64_t private_epochs;  // in a round, under DP-SGD

 private:
  void add_noise_to(Step& step, Covered& covered, const Method& method) const {
    if (has_site_noise(config))
      step.up = {.kind = step.up.kind, .schema = covered.envelope.emplace(step, setup.classes, config[kClip]).schema()};
    if (!protects_patients(config) || !method.bounded_sums) return;
    if (step.up.times < 1) throw RunError("{}/{}: its upload is not bounded", method.name, step.name);
    covered.noise = noise_on(step.up.schema, release_for(setup, step.up), sharers_in(config));
    step.up.schema = in_steps(step.up.schema);
  }

  void require_fit(const Method& method, const Step& step) const {
    const bool central = has_noise(config) && config[kNoiseAtServer];
    if (!config[kSecureSum] && !central) return;
    const Declaration& option = config[kSecureSum] ? static_cast<const Declaration&>(kSecureSum) : kNoiseAtServer;
    if (step.up.kind == Upload::Kind::kIndividual) {
      config.refuse(
          option,
          fmt::format(
              "this is for sums, and the server of {} needs each site's own upload in its step {}. Noise at the "
              "sites works with every method",
              method.name, step.name));
    }
    if (!config[kSecureSum]) return;
    for (const Field& field : step.up.schema) {
      if (std::ranges::none_of(field.shape, &Extent::bounded)) continue;
      config.refuse(option,
                    fmt::format("\"{}\" of {} has no fixed shape, which a masked sum needs", field.name, method.name));
    }
  }

  MaskedStep masked_step(const Step& step) const {
    MaskedStep sum{.name = step.name,
                   .fields = step.up.schema,
                   .clients = setup.clients,
                   .threshold = config[kThreshold],
                   .width = has_second_rules(config) ? Width::kWide : Width::kNarrow,
                   .weight = step.up.weight};
    if (step.up.times > 0) sum.width = Width::kExact;
    if (std::ranges::all_of(sum.fields, &std::string::empty, &Field::architecture)) return sum;
    for (const auto& network : setup.networks) sum.architectures.push_back(network->name());
    return sum;
  }

  std::map<std::string, Covered> covered_;
};

Message message_for(int client, const Down& down) {
  return down.index() == 0 ? std::get<0>(down) : std::get<1>(down)(client);
}

// What the method's server takes for the round.
class ProtectedRound : public Round {
 public:
  ProtectedRound(Round& real, const Terms& terms, std::vector<int64_t>& asked)
      : real_(real), terms_(terms), asked_(asked) {}

  // The sum of 1 / noise² over the bounded sums that it has asked for.
  double spent() const { return spent_; }

  int number() const override { return real_.number(); }
  bool is_last() const override { return real_.is_last(); }
  const Cohort& cohort() const override { return real_.cohort(); }
  Stream stream(std::string_view purpose) const override { return real_.stream(purpose); }
  void log(const std::string& name, double value) override { real_.log(name, value); }
  void log(const std::string& name, const Tensor& values) override { real_.log(name, values); }
  void show(const std::string& name, const std::vector<Image>& images) override { real_.show(name, images); }
  void warn(const std::string& text) override { real_.warn(text); }
  void send(const std::string& step, const Cohort& cohort, const Down& down) override {
    real_.send(step, cohort, down);
  }

  Sums sum(const std::string& step, const Cohort& cohort, const Down& down) override {
    const Covered& covered = terms_[step];
    const Config& config = terms_.config;
    if (covered.envelope && covered.envelope->refers_down() && down.index() != 0) {
      throw RunError("the step {} sends each client weights of its own, so the sum of their changes cannot be undone",
                     step);
    }
    for (const int client : cohort) ++asked_.at(client);
    if (config[kSecureSum]) warn_of_rare_architectures(covered.sum);
    Sums sums = config[kSecureSum] ? masked_sum(real_, covered.sum, cohort, down) : real_.sum(step, cohort, down);
    if (covered.noise) {
      spent_ += std::pow(release_for(terms_.setup, covered.step.up).noise, -2);
      return from_steps(sums, *covered.noise);
    }
    if (sums.clients == 0 || !covered.envelope) return sums;
    if (config[kNoiseAtServer]) {
      Entropy entropy(config, real_.stream("privacy"));
      Tensors total = sums.total.fields();
      add_noise(total, terms_.deviation(), entropy);
      sums.total = Message(total);
    }
    return covered.envelope->open(sums, down.index() == 0 ? std::get<0>(down) : Message());
  }

  std::vector<Reply> gather(const std::string& step, const Cohort& cohort, const Down& down) override {
    const std::optional<Envelope>& envelope = terms_[step].envelope;
    if (!envelope && !terms_.config[kSecureSum]) return real_.gather(step, cohort, down);
    if (!envelope) throw RunError("the upload of the step {} is not declared for gather()", step);
    for (const int client : cohort) ++asked_.at(client);
    std::vector<Reply> opened;
    for (const auto& [client, sealed] : real_.gather(step, cohort, down)) {
      const Message sent = envelope->refers_down() ? message_for(client, down) : Message();
      if (const auto up = envelope->open(sealed, sent, terms_.setup.network_of(client).name()))
        opened.push_back({client, *up});
    }
    return opened;
  }

 private:
  static Sums from_steps(const Sums& steps, const GaussianNoise& noise) {
    Tensors total;
    for (const auto& [name, values] : steps.total.fields()) total[name.substr(kNoisy.size())] = values * noise.step();
    return {.clients = steps.clients, .total = Message(total), .noise = noise.deviation(steps.clients)};
  }

  void warn_of_rare_architectures(const MaskedStep& sum) {
    std::set<std::string> rare(
        sum.architectures.begin(),
        sum.architectures.begin() + std::min<int64_t>(sum.clients, std::ssize(sum.architectures)));
    for (const std::string& summed : sum.ever_summed()) rare.erase(summed);
    if (rare.empty()) return;
    warn(fmt::format(
        "fewer than {} sites have {}, so under masks each of them keeps its own weights and shares the rest",
        kFewestToMask, first_few({rare.begin(), rare.end()})));
  }

  Round& real_;
  const Terms& terms_;
  std::vector<int64_t>& asked_;
  double spent_ = 0;
};

class ProtectedServer : public Server {
 public:
  ProtectedServer(std::unique_ptr<Server> inner, std::shared_ptr<const Terms> terms)
      : inner_(std::move(inner)), terms_(std::move(terms)), asked_(zeros({terms_->setup.clients}, DType::kInt64)) {}

  void start(Round& round) override { play(round, &Server::start); }
  void round(Round& round) override { play(round, &Server::round); }
  Message for_evaluation() const override { return inner_->for_evaluation(); }
  void state(State& state) override {
    inner_->state(state);
    state("privacy/asked", asked_);
    if (protects_patients(terms_->config)) state("privacy/spent", spent_);
  }

 private:
  void play(Round& round, void (Server::*part)(Round&)) {
    const Array before = to_array(asked_);
    std::vector<int64_t> asked(before.values<int64_t>().begin(), before.values<int64_t>().end());
    ProtectedRound protected_round(round, *terms_, asked);
    (*inner_.*part)(protected_round);
    asked_ = tensor_of(asked);

    const Config& config = terms_->config;
    if (!has_noise(config)) return;
    spent_ = spent_ + protected_round.spent();
    const double epsilon = protects_patients(config)
                               ? epsilon_of(releases_by(round.number()), config[kDelta])
                               : epsilon_of(std::ranges::max(asked), config[kNoise], config[kDelta]);
    round.log("epsilon", config.given(kEpsilon) ? std::min(epsilon, config[kEpsilon]) : epsilon);
  }

  // Those of a site that has taken part in everything.
  Releases releases_by(int round) const {
    const Config& config = terms_->config;
    Releases all;
    if (may_survey(terms_->setup.type, terms_->setup.task)) all.push_back(release_for(config, kSurveyShare));
    if (spent_.item<double>() > 0) all.push_back({.noise = spent_.rsqrt().item<double>()});
    if (terms_->private_epochs == 0) return all;
    all.insert(all.end(), {release_for(config, kSamplesShare), training_for(config, round * terms_->private_epochs)});
    return all;
  }

  std::unique_ptr<Server> inner_;
  std::shared_ptr<const Terms> terms_;
  Tensor spent_ = scalar_of(0.0);
  Tensor asked_;  // how many uploads each client has been asked for
};

class ProtectedClient : public Client {
 public:
  ProtectedClient(std::unique_ptr<Client> inner, std::shared_ptr<const Terms> terms)
      : inner_(std::move(inner)), terms_(std::move(terms)) {}

  Message handle(const std::string& step, const Message& down, Context& context) override {
    const Config& config = terms_->config;
    const Covered& covered = (*terms_)[step_behind(step)];
    if (!context.can_train() && !covered.step.losses.empty()) return {};
    if (covered.step.up.kind == Upload::Kind::kNone) return inner_->handle(step, with_own_weights(down), context);
    Entropy entropy(config, context.stream("privacy"));
    if (step != covered.step.name) return masker_.handle(covered.sum, step, down, context.client(), entropy);

    const Message sent = Masker::without_shares(down);
    const Message up = inner_->handle(step, with_own_weights(sent), context);
    Tensors values = covered_upload(covered, up, sent, context);
    if (covered.envelope && !config[kNoiseAtServer]) add_noise(values, terms_->deviation(), entropy);
    if (covered.noise) values = with_noise(values, *covered.noise, entropy);
    if (!covered.envelope && !config[kSecureSum]) return covered.noise ? Message(values) : up;
    if (config[kSecureSum]) {
      keep_if_unsummed(covered, up, Masker::sums_own_architecture(covered.sum, down, context.client()));
      return masker_.mask(covered.sum, values, down, context.client());
    }
    for (auto& [name, value] : values) value = value.to(at::kFloat);
    return Message(values);
  }

  std::vector<Predictor> predictors(const Message& down, const Model& model) const override {
    return inner_->predictors(with_own_weights(down), model);
  }
  void state(State& state) override {
    inner_->state(state);
    masker_.state(state);
    state("privacy/kept", kept_);
  }

 private:
  static Tensors with_noise(const Tensors& values, const GaussianNoise& noise, Entropy& entropy) {
    Tensors steps;
    for (const auto& [name, value] : values) steps[std::string(kNoisy) + name] = noise.in_steps(value, entropy);
    return steps;
  }

  // A client that is too alone in its architecture to be hidden is an average of one: it gets back what it would send.
  void keep_if_unsummed(const Covered& covered, const Message& up, bool summed) {
    for (const Field& field : covered.step.up.schema) {
      if (field.architecture.empty() || !up.fields().contains(field.name)) continue;
      kept_.erase(field.name);
      if (!summed) kept_[field.name] = up[field.name].detach().clone();
    }
  }

  Message with_own_weights(const Message& down) const {
    Tensors fields = down.fields();
    for (const auto& [name, own] : kept_) {
      if (fields.contains(name)) fields[name] = own;
    }
    return Message(fields);
  }

  // In float64: sealed for noise, or else weighted as the server would have.
  static Tensors covered_upload(const Covered& covered, const Message& up, const Message& down,
                                const Context& context) {
    const std::string& architecture = context.model().graph().name();
    if (up.fields().empty() && (!covered.envelope || !context.can_train())) return {};
    if (!up.fields().empty()) {
      check_message(up.arrays(), schema_for(covered.step.up.schema, architecture),
                    fmt::format("{}: client {}", covered.step.name, context.client()));
    }
    if (covered.envelope) return covered.envelope->seal(up, down, architecture);
    const std::string& weight = covered.step.up.weight;
    Tensors values;
    for (const auto& [name, value] : up.fields()) {
      values[name] =
          value.detach().to(at::kDouble) * (weight.empty() || name == weight ? 1 : up[weight].item<double>());
    }
    return values;
  }

  std::unique_ptr<Client> inner_;
  std::shared_ptr<const Terms> terms_;
  Masker masker_;
  Tensors kept_;
};

void resolve_noise(Config& config, int64_t rounds) {
  if (!config.given(kNoise) && !config.given(kEpsilon)) {
    // A resolved config spells out every default, so only another value shows that noise was meant.
    if (config[kNoiseAtServer] || config[kClip] != std::get<double>(kClip.fallback) ||
        config[kDelta] != std::get<double>(kDelta.fallback) || config.given(kReleases)) {
      throw InputError("the [privacy] table sets up noise, and adds none: give privacy.epsilon or privacy.noise too");
    }
    return;
  }
  if (!config.given(kNoise)) {
    const double noise =
        noise_for(config.given(kReleases) ? config[kReleases] : rounds, config[kEpsilon], config[kDelta]);
    if (noise > kNoise.allowed.high)
      config.refuse(kEpsilon, "so small a budget would need noise of over a million times the clip");
    config.set(kNoise, std::max(noise, kNoise.allowed.low));
  }
  if (const double one = epsilon_of(1, config[kNoise], config[kDelta]);
      config.given(kEpsilon) && one > config[kEpsilon]) {
    config.refuse(kEpsilon, fmt::format("a single upload with privacy.noise = {} costs ε = {:.3g}. Raise either",
                                        config[kNoise], one));
  }
}

// The ranks of FedKD's factors would follow the data, and so would the length of its upload.
void send_fedkd_whole(Config& config) {
  const Names whole{"method.fedkd.first_energy=1.0", "method.fedkd.last_energy=1.0"};
  for (const std::string& setting : whole) config.fill(setting, "privacy");
  Config wanted = config;
  for (const std::string& setting : whole) wanted.assign(setting);
  if (const Names keys = wanted.differences(config); !keys.empty())
    throw InputError("{} must be 1 under noise, which needs uploads of one length", keys.front());
}

}  // namespace

void resolve(Config& config, const Method& method, int64_t rounds, int cohort) {
  if (!protects_patients(config)) resolve_noise(config, rounds);
  if (has_site_noise(config) && method.name == "fedkd") send_fedkd_whole(config);
  resolve_masks(config, cohort);
}

void resolve_masks(Config& config, int cohort) {
  if (!config[kSecureSum]) return;
  if (cohort < kFewestToMask) {
    config.refuse(kSecureSum, fmt::format("a round has {} sites, and among fewer than {} a sum hides nothing", cohort,
                                          kFewestToMask));
  }
  config.set_default(kThreshold, int64_t{2 * cohort / 3 + 1});
  if (config[kThreshold] > cohort) config.refuse(kThreshold, fmt::format("a round has only {} sites", cohort));
  if (2 * config[kThreshold] <= cohort) {
    config.refuse(
        kThreshold,
        fmt::format("it must be more than half of a round's {} sites, or the server could unmask one of them", cohort));
  }
}

Method protect(Method method, const Config& config) {
  if (!has_noise(config) && !config[kSecureSum]) return method;
  const auto inner = std::make_shared<const Method>(method);
  method.stateless = false;  // Masks are kept between steps, and the audit of noise takes the models that were sent.
  method.protocol = [inner](const Setup& setup) { return Terms(*inner, setup).protocol; };
  method.server = [inner](const Setup& setup) {
    return std::make_unique<ProtectedServer>(inner->server(setup), std::make_shared<Terms>(*inner, setup));
  };
  method.client = [inner](const Setup& setup) {
    return std::make_unique<ProtectedClient>(inner->client(setup), std::make_shared<Terms>(*inner, setup));
  };
  return method;
}

bool is_release(const Step& step) {
  return std::ranges::any_of(step.up.schema, [](const Field& field) {
    return field.name.starts_with("noisy/") || field.name.starts_with("masked/noisy/");
  });
}

}  // namespace medley::privacy
