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

// One request, on its way to an answer from enough sites.
struct Participants::Poll {
  const Parcel& request;
  bool first;
  std::set<int> waiting;
  std::set<int> accepted;
  std::map<int, int> restarts;  // that have been dealt with, by site
};

struct Participants::News {
  bool answered = false;
  bool quorum = false;
  bool settled = false;  // Every site has been accepted, or turned away.
  std::map<int, int> restarted;
};

Participants::News Participants::news_of(const Poll& poll, std::span<const Hub::Standing> sites) const {
  News news{.answered = std::ranges::any_of(poll.waiting, [&](int site) { return !sites[site].awaited; }),
            .quorum = has_quorum(poll.accepted, sites),
            .settled = std::ranges::all_of(
                poll.waiting, [&](int site) { return sites[site].turned_away && has_second_rules(config_); })};
  for (const int site : poll.accepted) {
    const auto known = poll.restarts.find(site);
    if (poll.first && sites[site].restarts > (known == poll.restarts.end() ? 0 : known->second))
      news.restarted[site] = sites[site].restarts;
  }
  return news;
}

void Participants::post(Poll& poll, int site) {
  poll.accepted.erase(site);
  poll.waiting.insert(site);
  hub_.post(site, poll.request);
}

void Participants::turn_away(Poll& poll, int site, const std::string& why) {
  hub_.dismiss(site, why);
  hub_.rewind(site, {});
  post(poll, site);
}

void Participants::take_answers(Poll& poll, const Take& take) {
  for (const int site : std::set(poll.waiting)) {
    const std::optional<Hub::Answer> answer = hub_.take(site);
    if (!answer) continue;
    try {
      if (!answer->fault.empty()) throw InputError("{}", answer->fault);
      take(site, ControlMessage::from(wire::decode_response(answer->bytes).up));
      poll.waiting.erase(site);
      poll.accepted.insert(site);
    } catch (const std::exception& error) {
      turn_away(poll, site, error.what());
    }
  }
}

void Participants::ask(const Parcel& request, const Take& take, const Judge& judge) {
  Poll poll{request, std::exchange(first_, false)};
  for (const int site : present_) post(poll, site);
  const double grace = config_[poll.first ? options::kJoinSeconds : options::kDeadlineSeconds];
  LinkClock::time_point deadline = LinkClock::time_point::max();
  for (News last, news;; last = news) {
    const auto has_news = [&](std::span<const Hub::Standing> sites) {
      news = news_of(poll, sites);
      return news.answered || !news.restarted.empty() || news.quorum != last.quorum || news.settled != last.settled ||
             (news.quorum && news.settled);
    };
    const bool in_time = hub_.wait(has_news, deadline);
    if (news.quorum != last.quorum) deadline = news.quorum ? after(grace) : LinkClock::time_point::max();
    if (news.settled && !last.settled && !news.quorum) {
      console_.warning(
          fmt::format("{} of {} sites are too few to start, so the server waits for the others to mend their data",
                      poll.accepted.size(), kit_.sites));
    }
    for (const auto& [site, restarts] : news.restarted) {
      poll.restarts[site] = restarts;
      hub_.rewind(site, {});
      post(poll, site);
    }
    if (news.answered) take_answers(poll, take);
    if (news.answered || !news.restarted.empty() || !news.quorum || (in_time && !news.settled)) continue;
    const std::map<int, std::string> odd = judge ? judge() : std::map<int, std::string>();
    if (odd.empty()) break;
    for (const auto& [site, why] : odd) turn_away(poll, site, why);
    news.settled = false;
  }
  for (const int site : poll.waiting) hub_.rewind(site, {});
  present_ = poll.accepted;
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
