#include "sites/server/participants.h"

#include "core/schema.h"
#include "federation/plan/site_options.h"
#include "privacy/mask_format.h"
#include "privacy/options.h"

namespace medley::sites {

Participants::Participants(Hub& hub, const Kit& kit, const Config& config, Console& console)
    : hub_(hub), kit_(kit), config_(config), console_(console) {
  for (int site = 0; site < kit.sites; ++site) present_.insert(site);
  const int quorum = quorum_of(config, kit.sites);
  console.note(fmt::format("waiting for {} site{}{}", kit.sites, kit.sites == 1 ? "" : "s",
                           quorum < kit.sites ? fmt::format(", or at least {}", quorum) : ""));
}

bool Participants::has_quorum(const std::set<int>& accepted, std::span<const Hub::Standing> sites) const {
  int turned_away = kit_.sites - static_cast<int>(present_.size());
  for (const int site : present_) turned_away += sites[site].turned_away && !accepted.contains(site) ? 1 : 0;
  int64_t quorum = quorum_of(config_, kit_.sites, turned_away);
  // If half of the sites disagree with the others, nothing says which half is right.
  if (!config_.given(options::kQuorum)) quorum = std::max<int64_t>(quorum, kit_.sites / 2 + 1);
  if (masks_survey(config_)) quorum = std::max(quorum, mask_threshold(config_, kit_.sites));
  return std::ssize(accepted) >= quorum;
}

bool Participants::is_complete(const std::set<int>& accepted, std::span<const Hub::Standing> sites) const {
  const auto is_settled = [&](int site) {
    return accepted.contains(site) || (sites[site].turned_away && has_second_rules(config_));
  };
  return std::ranges::all_of(present_, is_settled) && has_quorum(accepted, sites);
}

void Participants::ask(const Parcel& request, const Take& take, const Judge& judge) {
  constexpr LinkClock::time_point kNever = LinkClock::time_point::max();
  const bool first = std::exchange(first_, false);
  const double grace = config_[first ? options::kJoinSeconds : options::kDeadlineSeconds];
  std::set<int> waiting;
  std::set<int> accepted;
  const auto post = [&](int site) {
    accepted.erase(site);
    waiting.insert(site);
    hub_.post(site, request);
  };
  const auto turn_away = [&](int site, const std::string& why) {
    hub_.dismiss(site, why);
    hub_.rewind(site, {});
    post(site);
  };
  std::ranges::for_each(present_, post);
  std::vector<int> restarts(kit_.sites);
  bool was_stuck = false;

  for (LinkClock::time_point deadline = kNever;;) {
    bool answered = false;
    bool quorum = false;
    bool stuck = false;
    std::set<int> restarted;
    const auto has_news = [&](std::span<const Hub::Standing> sites) {
      answered = std::ranges::any_of(waiting, [&](int site) { return !sites[site].awaited; });
      quorum = has_quorum(accepted, sites);
      stuck = !quorum && std::ranges::all_of(waiting, [&](int site) { return sites[site].turned_away; });
      for (const int site : present_) {
        if (std::exchange(restarts[site], sites[site].restarts) < sites[site].restarts && first &&
            accepted.contains(site))
          restarted.insert(site);
      }
      return answered || stuck != was_stuck || !restarted.empty() || is_complete(accepted, sites);
    };
    if (hub_.wait(has_news, LinkClock::now()); quorum != (deadline != kNever))
      deadline = quorum ? after(grace) : kNever;
    hub_.wait(has_news, deadline);
    for (const int site : restarted) {
      hub_.rewind(site, {});
      post(site);
    }
    const bool changed = std::exchange(was_stuck, stuck) != stuck;
    if (changed && stuck)
      console_.warning(
          fmt::format("{} of {} sites are too few to start, so the server waits for the others to mend their data",
                      accepted.size(), kit_.sites));
    if (!answered && !changed && restarted.empty() && quorum) {
      const std::map<int, std::string> odd = judge ? judge() : std::map<int, std::string>();
      if (odd.empty()) break;
      for (const auto& [site, why] : odd) turn_away(site, why);
    }
    for (const int site : std::set(waiting)) {
      const std::optional<Hub::Answer> answer = hub_.take(site);
      if (!answer) continue;
      try {
        if (!answer->fault.empty()) throw InputError("{}", answer->fault);
        take(site, ControlMessage::from(wire::decode_response(answer->bytes).up));
        waiting.erase(site);
        accepted.insert(site);
      } catch (const std::exception& error) {
        turn_away(site, error.what());
      }
    }
  }
  for (const int site : waiting) hub_.rewind(site, {});
  present_ = accepted;
}

std::vector<Reply> Participants::gather(const Step& step, const Cohort& cohort, const Down& down, int64_t& spare) {
  for (const int site : cohort) {
    const wire::Request request{.step = step.name,
                                .down = (down.index() == 0 ? std::get<0>(down) : std::get<1>(down)(site)).arrays()};
    hub_.post(site, {label_of(request), wire::encode(request)});
  }
  const auto all_answered = [&](std::span<const Hub::Standing> sites) {
    return std::ranges::none_of(cohort, [&](int site) { return sites[site].awaited; });
  };
  hub_.wait(all_answered, after(config_[options::kDeadlineSeconds]));
  std::vector<Reply> replies;
  for (const int site : cohort) {
    const std::string name = Kit::name_of(site, kit_.names);
    try {
      const std::optional<Hub::Answer> answer = hub_.take(site);
      if (!answer || !answer->fault.empty()) throw RunError("{}", answer ? answer->fault : hub_.why_absent(site));
      const Arrays up = wire::decode_response(answer->bytes).up;
      check_message(up, step.up.schema, "it");
      replies.push_back({site, Message(up)});
    } catch (const Error& fault) {
      // Its upload is in the sum by then, and the others' shares unmask that.
      if (step.name.ends_with(privacy::masking::kUnmaskStep)) continue;
      hub_.rewind(site, {});
      present_.erase(site);
      if (--spare >= 0) continue;
      throw RunError("the masked sum cannot be finished without {}: {}. Start the server and the sites again", name,
                     fault.what());
    }
  }
  return replies;
}

Arrays Participants::masked_total(const std::set<int>& sites, const Arrays& like, int64_t spare) {
  const privacy::MaskedStep sum = masked_total_of(like, kit_.sites, mask_threshold(config_, kit_.sites));
  const std::vector<Step> steps = sum.steps();
  const privacy::Gather each_step = [&](const std::string& name, const Cohort& cohort, const Down& down) {
    return gather(*std::ranges::find(steps, name, &Step::name), cohort, down, spare);
  };
  const Sums sums = privacy::masked_sum(each_step, sum, {sites.begin(), sites.end()}, Message{});
  Arrays total;
  for (const auto& [name, array] : like)
    total[name] = to_array(sums.total[name].to(to_host_tensor(array).scalar_type()));
  return total;
}

Names Participants::tell_of_absent(std::string_view more) {
  Names sentences;
  for (int site = 0; site < kit_.sites; ++site) {
    if (present_.contains(site)) continue;
    const std::string name = Kit::name_of(site, kit_.names);
    sentences.push_back(fmt::format("{} is left out, since {}{}", name, hub_.why_absent(site), more));
    console_.tell({true, "absent", name, sentences.back()});
  }
  return sentences;
}

void Participants::finish() {
  hub_.publish({{"state", "finished"}});
  for (const int site : present_) hub_.post(site, ControlMessage().as_request(kFinish));
  const auto all_heard = [&](std::span<const Hub::Standing> sites) {
    return std::ranges::none_of(present_, [&](int site) { return sites[site].awaited; });
  };
  hub_.wait(all_heard, after(config_[options::kHeartbeatSeconds]));
}

}  // namespace medley::sites
