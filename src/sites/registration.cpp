#include "sites/registration.h"

#include <set>

#include "core/text.h"
#include "data/options.h"
#include "data/reading.h"
#include "federation/plan/experiment.h"
#include "federation/plan/site_options.h"
#include "graph/file.h"

namespace medley::sites {
namespace {

using Take = std::function<void(int site, const ControlMessage& memo)>;

std::set<int> all_of(int count) {
  std::set<int> all;
  for (int site = 0; site < count; ++site) all.insert(site);
  return all;
}

// Asks everybody, until a quorum has given an answer that `take` accepts, and either so have all those `expected` or
// `grace` seconds have passed since. Returns those that have.
std::set<int> ask(Hub& hub, const Parcel& request, int count, const std::set<int>& expected, int quorum, double grace,
                  const Take& take) {
  std::set<int> waiting = all_of(count);
  for (const int site : waiting) hub.post(site, request);
  std::set<int> accepted;
  LinkClock::time_point deadline = LinkClock::time_point::max();
  const auto any_answer = [&](std::span<const Hub::Standing> sites) {
    return std::ranges::any_of(waiting, [&](int site) { return !sites[site].awaited; });
  };
  const auto done = [&] { return std::ssize(accepted) >= quorum && std::ranges::includes(accepted, expected); };
  while (!done() && hub.wait(any_answer, deadline)) {
    for (const int site : std::set(waiting)) {
      const std::optional<Hub::Answer> answer = hub.take(site);
      if (!answer) continue;
      try {
        if (!answer->fault.empty()) throw InputError("{}", answer->fault);
        take(site, ControlMessage::from(wire::decode_response(answer->bytes).up));
      } catch (const std::exception& error) {
        hub.dismiss(site, error.what());
        hub.post(site, request);
        continue;
      }
      waiting.erase(site);
      accepted.insert(site);
      if (std::ssize(accepted) == quorum) deadline = after(grace);
    }
  }
  for (const int site : waiting) hub.rewind(site, {});
  return accepted;
}

void require_alike(const Arrays& survey, const Arrays& other) {
  const auto alike = [](const auto& a, const auto& b) {
    return a.first == b.first && a.second.describe() == b.second.describe();
  };
  if (std::ranges::equal(survey, other, alike)) return;
  throw InputError("its data is of another kind, or has other channels or data.scaling, than the federation's");
}

// The columns in the order of the first site, and a range that holds every site's pixels.
Layout common_layout(const std::map<int, Layout>& layouts) {
  Layout common = layouts.begin()->second;
  for (const auto& [site, layout] : layouts) {
    if (layout.pixel_range)
      common.pixel_range = layout.pixel_range->joined(common.pixel_range.value_or(*layout.pixel_range));
  }
  return common;
}

void require_fit(const Graph& network, const std::vector<std::optional<Description>>& others, int64_t classes) {
  if (network.nodes().back().shape != Shape{classes})
    throw InputError("its network does not predict the federation's {} classes", classes);
  for (const std::optional<Description>& other : others) {
    if (other && other->network->name() == network.name() && graph_to_json(*other->network) != graph_to_json(network)) {
      throw InputError("another site has a different network called {}", network.name());
    }
  }
}

}  // namespace

Registered register_sites(Hub& hub, const Config& config, int sites, Console& console) {
  const int quorum = quorum_of(config, sites);
  const std::string settings = shared_settings(config);
  std::set<int> present = all_of(sites);
  console.note(
      fmt::format("waiting for {} sites{}", sites, quorum < sites ? fmt::format(", or at least {}", quorum) : ""));

  Names classes;
  std::map<int, Layout> layouts;
  std::map<int, Arrays> surveys;
  const Take take_survey = [&](int site, const ControlMessage& memo) {
    const Layout own = Layout::from(memo.facts);
    if (!layouts.empty()) own.places_of(layouts.begin()->second);
    if (!surveys.empty()) require_alike(memo.arrays, surveys.begin()->second);
    if (memo.facts.at("classes").empty()) throw InputError("it has no classes");
    if (task_in(config) != TaskKind::kClassification && !classes.empty() && memo.facts.at("classes") != classes)
      throw InputError("its targets are not the federation's, which are {}", first_few(classes));
    classes = common_classes(memo.facts.at("classes"), classes);
    layouts[site] = own;
    surveys[site] = memo.arrays;
  };
  ControlMessage request{.facts = {{"settings", settings}}};
  present = ask(hub, request.as_request(kSurvey), sites, present, quorum, config[options::kJoinSeconds], take_survey);
  const Layout layout = common_layout(layouts);
  if (!std::ranges::all_of(layouts, [&](const auto& site) { return site.second.conforms_to(layout); })) {
    request.facts.update(layout.json());
    surveys.clear();
    present = ask(hub, request.as_request(kSurvey), sites, present, quorum, config[options::kDeadlineSeconds],
                  [&](int site, const ControlMessage& memo) {
                    if (!Layout::from(memo.facts).conforms_to(layout))
                      throw InputError("its columns or pixels are not as the federation has them. Upgrade its medley");
                    take_survey(site, memo);
                  });
  }
  Arrays total;
  for (const auto& [site, part] : surveys) add_survey(total, part);

  std::vector<std::optional<Description>> descriptions(sites);
  std::optional<SampleType> type;
  request = {.facts = {{"classes", classes}}, .arrays = total};
  request.facts.update(layout.json());
  present = ask(hub, request.as_request(kEnrol), sites, present, quorum, config[options::kDeadlineSeconds],
                [&](int site, const ControlMessage& memo) {
                  Description description = Description::from(memo.facts, classes);
                  description.require_type(type.value_or(description.data_summary.type));
                  if (description.data_summary.task != task_in(config))
                    throw InputError("its data.task is not the server's");
                  require_fit(*description.network, descriptions,
                              std::max(std::ssize(classes), config[options::kMostClasses]));
                  type = description.data_summary.type;
                  descriptions[site] = std::move(description);
                });

  Registered result{.agreement = Agreement::among(descriptions, config, std::move(total))};
  result.agreement.settings = settings;
  result.agreement.layout = layout;
  for (int site = 0; site < sites; ++site) {
    if (present.contains(site)) continue;
    result.late.push_back(site);
    console.tell({true, "absent", Kit::name_of(site),
                  fmt::format("beginning without {}, which may join later", Kit::name_of(site))});
  }
  return result;
}

}  // namespace medley::sites
