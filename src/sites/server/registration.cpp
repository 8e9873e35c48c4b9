#include "sites/server/registration.h"

#include "core/schema.h"
#include "data/options.h"
#include "federation/plan/experiment.h"
#include "graph/file.h"
#include "privacy/noisy_survey.h"
#include "privacy/options.h"
#include "sites/expectation.h"

namespace medley::sites {
namespace {

// Sorts sites into groups whose answers go together, so that the first to come does not decide for all. A Common takes
// in an answer with add(), which throws, and changes nothing, if it does not fit.
template <class Common, class Answer>
class Majority {
 public:
  explicit Majority(Common blank) : blank_(std::move(blank)) {}

  /// It replaces any earlier answer of the site.
  void add(int site, Answer answer) {
    Common(blank_).add(answer);
    if (std::ranges::any_of(groups_, [&](const Group& group) { return group.answers.contains(site); })) {
      for (Group& group : std::exchange(groups_, {})) {
        group.answers.erase(site);
        for (auto& [other, its] : group.answers) place(other, std::move(its));
      }
    }
    place(site, std::move(answer));
  }

  const Common& common() { return largest().common; }
  const std::map<int, Answer>& answers() { return largest().answers; }

  /// Forgets the sites outside the largest group, and says why each does not fit.
  std::map<int, std::string> dismiss_others() {
    Group kept = std::exchange(largest(), {blank_});
    std::map<int, std::string> odd;
    for (Group& group : groups_) {
      for (auto& [site, answer] : group.answers) {
        if (std::string why = why_not(kept.common, answer); why.empty()) {
          kept.answers[site] = std::move(answer);
        } else {
          odd[site] = std::move(why);
        }
      }
    }
    groups_.clear();
    groups_.push_back(std::move(kept));
    return odd;
  }

 private:
  struct Group {
    Common common;
    std::map<int, Answer> answers;
  };

  static std::string why_not(Common& common, const Answer& answer) try {
    common.add(answer);
    return "";
  } catch (const InputError& error) {
    return error.what();
  }

  void place(int site, Answer answer) {
    auto group = std::ranges::find_if(groups_, [&](Group& other) { return why_not(other.common, answer).empty(); });
    if (group == groups_.end()) (group = groups_.emplace(group, blank_))->common.add(answer);
    group->answers[site] = std::move(answer);
  }

  Group& largest() {
    return *std::ranges::max_element(groups_, {}, [](const Group& group) { return group.answers.size(); });
  }

  Common blank_;
  std::vector<Group> groups_;
};

// What the sites' samples and networks must have in common once their data is fitted.
class CommonType {
 public:
  void add(const Description& site) {
    site.require_type(type_.value_or(site.data_summary.type));
    const Json network = graph_to_json(*site.network);
    if (networks_.try_emplace(site.network->name(), network).first->second != network)
      throw InputError("another site has a different network called {}", site.network->name());
    type_ = site.data_summary.type;
  }

 private:
  std::optional<SampleType> type_;
  std::map<std::string, Json> networks_;
};

class Registration {
 public:
  Registration(Hub& hub, const Kit& kit, const Config& config, Console& console)
      : hub_(hub), kit_(kit), config_(config), console_(console), sites_(hub, kit, config, console) {}

  Registered run() {
    survey();
    const auto counts = total_.extract(kSampleCounts);
    const std::vector<std::optional<Description>> descriptions = enrol();
    Agreement agreement = Agreement::among(descriptions, config_, std::move(total_));
    agreement.settings = shared_settings(config_);
    agreement.layout = layout_;
    const auto withholds = [](const std::optional<Description>& site) { return site && site->withholds_samples; };
    if (!counts.empty() && std::ranges::any_of(descriptions, withholds)) {
      const std::span<const int64_t> samples = counts.mapped().values<int64_t>();
      agreement.data_summary.pooled = {.train_samples = samples[0], .validation_samples = samples[1]};
    }
    std::ranges::copy(sites_.tell_of_absent(". It may join later"), std::back_inserter(warnings_));
    return {std::move(agreement), warnings_};
  }

 private:
  std::map<int, ControlMessage> ask_for_surveys(const std::optional<Layout>& common) {
    ControlMessage request{.facts = {{"settings", shared_settings(config_)}}};
    if (common) request.facts.update(common->json());
    Majority<Expectation, ControlMessage> surveys{Expectation(task_in(config_))};
    const auto take = [&](int site, const ControlMessage& answer) {
      if (common && !Layout::from(answer.facts).conforms_to(*common))
        throw InputError("its columns or pixels are not as the federation has them. Upgrade its medley");
      const auto counts = answer.arrays.find(kSampleCounts);
      if (masks_survey(config_) &&
          (counts == answer.arrays.end() || counts->second.describe() != counts_of_samples().describe()))
        throw InputError("it has not masked its survey");
      surveys.add(site, answer);
      hub_.publish({{"expected", surveys.common().json()}});
    };
    sites_.ask(request.as_request(kSurvey), take, [&] { return surveys.dismiss_others(); });
    classes_ = surveys.common().classes();
    return surveys.answers();
  }

  static Field counts_of_samples() { return counts(kSampleCounts, {2}); }

  // The columns take the order of the first site, and the range holds every site's pixels.
  void survey() {
    std::map<int, ControlMessage> surveys = ask_for_surveys(std::nullopt);
    std::vector<Layout> layouts;
    layouts.reserve(surveys.size());
    for (const auto& [site, answer] : surveys) layouts.push_back(Layout::from(answer.facts));
    layout_ = layouts.front();
    for (const Layout& own : layouts) {
      if (own.pixel_range)
        layout_.pixel_range = own.pixel_range->joined(layout_.pixel_range.value_or(*own.pixel_range));
    }
    if (!std::ranges::all_of(layouts, [&](const Layout& own) { return own.conforms_to(layout_); }))
      surveys = ask_for_surveys(layout_);
    if (protects_patients(config_)) return survey_with_noise(surveys.begin()->second.arrays);
    if (masks_survey(config_)) {
      const Arrays like = surveys.begin()->second.arrays;
      surveys.clear();
      total_ = sites_.masked_total(std::set(sites_.present()), like, spare_sites());
    }
    for (const auto& [site, answer] : surveys) add_survey(total_, answer.arrays);
  }

  int64_t spare_sites() const {
    return std::max<int64_t>(0, std::ssize(sites_.present()) - quorum_of(config_, kit_.sites));
  }

  void survey_with_noise(const Arrays& like) {
    if (like.empty()) return;
    const bool masked = config_[options::kSecureSum];
    Reading reading = Reading::from(config_);
    layout_.apply_to(reading);
    const privacy::NoisySurvey noisy(config_, like, reading, masked ? sharers_under_masks(config_, kit_.sites) : 1);
    std::map<int, Arrays> parts;
    sites_.ask(ControlMessage{.facts = layout_.json()}.as_request(kNoisySurvey),
               [&](int site, const ControlMessage& answer) {
                 check_message(answer.arrays, noisy.schema(), "it");
                 parts[site] = answer.arrays;
               });
    Arrays total;
    for (const int site : sites_.present()) add_survey(total, parts.at(site));
    if (masked) total = sites_.masked_total(std::set(sites_.present()), total, spare_sites());
    total_ = noisy.survey(total, std::ssize(sites_.present()));
    if (const auto text = hidden_columns_warning(total_, reading)) console_.warning(warnings_.emplace_back(*text));
  }

  std::vector<std::optional<Description>> enrol() {
    ControlMessage request{.facts = {{"classes", classes_}}, .arrays = total_};
    request.facts.update(layout_.json());
    Majority<CommonType, Description> enrolled{CommonType()};
    const auto take = [&](int site, const ControlMessage& answer) {
      Description description = Description::from(answer.facts, classes_);
      if (description.data_summary.task != task_in(config_)) throw InputError("its data.task is not the server's");
      if (const int64_t width = std::max(std::ssize(classes_), config_[options::kMostClasses]);
          description.network->nodes().back().shape != Shape{width})
        throw InputError("its network does not predict the federation's {} classes", width);
      enrolled.add(site, std::move(description));
    };
    sites_.ask(request.as_request(kEnrol), take, [&] { return enrolled.dismiss_others(); });
    std::vector<std::optional<Description>> descriptions(kit_.sites);
    for (const auto& [site, description] : enrolled.answers()) descriptions[site] = description;
    return descriptions;
  }

  Hub& hub_;
  const Kit& kit_;
  const Config& config_;
  Console& console_;
  Participants sites_;
  Names warnings_;
  Names classes_;
  Layout layout_;
  Arrays total_;
};

}  // namespace

Registered register_sites(Hub& hub, const Kit& kit, const Config& config, Console& console) {
  return Registration(hub, kit, config, console).run();
}

}  // namespace medley::sites
