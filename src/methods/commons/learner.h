// The learner of Commons. It never sees a row: it asks for sums, and does not care who adds them up. The server runs
// one for all sites, and each site runs one on its own rows.
#pragma once

#include "methods/commons/discriminant.h"
#include "methods/commons/logistic.h"

namespace medley::commons {

struct Request {
  std::string step;
  Message down;
};

/// The steps that a learner may request.
std::vector<Step> learner_steps(const Problem& problem);
/// A site's part of the sum that one of them asks for.
Message answer(const Problem& problem, const std::string& step, const Message& down, const SiteRows& rows);

class Learner {
 public:
  explicit Learner(const Problem& problem) : problem_(problem), logistic_(problem) {}

  /// Adds sums with the fields of sums_schema(), and solves for the heads. `ask` returns the total of the sites'
  /// answers to a request, or nothing. Refining then begins afresh, if `refine` allows it.
  void add(const Tensors& sums, const std::function<Message(const Request&)>& ask, bool refine);
  /// The next sum that would refine the heads, if there is one.
  std::optional<Request> request() const;
  /// Its total over all rows. `same_rows` says whether the last total was over the same ones.
  void receive(const Message& total, bool same_rows = true);

  bool has_heads() const { return heads_.defined(); }
  /// [fits, classes, width + 1]. Scores need a prior added to them.
  const Tensor& heads() const { return heads_; }
  /// [fits, classes]: the rows of each fit.
  Tensor counts() const { return totals_.at("counts").cumsum(0).round().to(at::kLong); }
  /// Whether the heads are those of the logistic regression, whose sites have intercepts in place of priors.
  bool is_logistic() const { return phase() == Phase::kFitted; }
  const LogisticFit& logistic() const { return logistic_; }
  /// λ and T.
  const Tensor& choice() const { return choice_; }

  void state(State& state, const std::string& name);

 private:
  enum class Phase : uint8_t { kDone, kGradient, kSearch, kNewton, kFitted };

  Phase phase() const { return static_cast<Phase>(phase_.item<int64_t>()); }
  void enter(Phase phase) { phase_ = scalar_of(static_cast<int64_t>(phase)); }
  void choose(const std::function<Message(const Request&)>& ask);
  void take_direction(const Tensor& gradient);
  void take_step(const Tensor& losses);

  Problem problem_;
  Tensors totals_;
  Tensor heads_;
  Tensor choice_;
  Tensor phase_ = scalar_of(int64_t{0});
  Tensor direction_;
  Tensor last_step_;
  LogisticFit logistic_;
  std::function<Tensor(const Tensor&)> precondition_;  // It follows from the totals, and is made when it is needed.
};

}  // namespace medley::commons
