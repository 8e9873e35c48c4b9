#include "sites/server/remote_clients.h"

#include "federation/plan/site_options.h"
#include "federation/wire/wire.h"

namespace medley::sites {

std::vector<Manifest> manifests_in(const RunFolder& folder) {
  constexpr int64_t kMaxBytes = int64_t{256} << 20U;
  std::vector<Manifest> manifests;
  std::error_code none_yet;
  for (const fs::path& path : fs::directory_iterator(folder.checkpoints(), none_yet)) {
    if (path.extension() != ".json") continue;
    try {
      manifests.push_back(parse_manifest(read_file(path, kMaxBytes), path.string()));
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): nobody can go back to a damaged one
    }
  }
  std::ranges::sort(manifests, std::greater{}, &Manifest::round);
  return manifests;
}

RemoteClients::RemoteClients(Hub& hub, Plan& plan, const RunFolder& folder, const Agreement& agreement, Absences away,
                             Ledger& ledger, Report report)
    : hub_(hub),
      plan_(plan),
      folder_(folder),
      agreement_(agreement.for_sites().memo().as_request(kAgree)),
      ledger_(ledger),
      report_(std::move(report)),
      sites_(plan.setup.clients),
      quorum_(quorum_of(plan.config(), sites_, static_cast<int>(agreement.late.size()))),
      has_model_(sites_),
      states_(sites_),
      briefed_(sites_),
      answered_(sites_),
      away_(std::move(away)) {}

std::string RemoteClients::describe() const { return fmt::format("at sites, with a quorum of {}", quorum_); }

std::vector<Parcel> RemoteClients::prelude(int site) const {
  return {agreement_, ControlMessage{.facts = {{"state", states_[site].sha256}}}.as_request(kRestore, round_)};
}

void RemoteClients::restore(const Manifest& manifest) {
  round_ = manifest.round;
  std::ranges::copy(std::span(manifest.parties).subspan(1), states_.begin());
  briefed_.assign(sites_, false);
}

void RemoteClients::begin_round(int round, const std::vector<int>& /*cohort*/, int /*passes*/,
                                const std::function<void(double)>& /*progress*/) {
  round_ = round;
  hub_.publish({{"state", "training"}, {"round", round}});
}

void RemoteClients::post(int site, Parcel request) {
  if (absent_.contains(site)) return;
  if (!briefed_[site]) hub_.rewind(site, prelude(site));
  briefed_[site] = true;
  hub_.post(site, std::move(request));
  asked_.push_back(site);
}

void RemoteClients::drop(int site, const std::string& why) {
  absent_[site] = answered_[site];
  hub_.rewind(site, prelude(site));
  if (away_.contains(site)) return;  // It has been said.
  const std::string text = fmt::format("round {}: {} is left out: {}", round_, name_of(site), why);
  folder_.log(text);
  report_({true, "absent", name_of(site), text});
}

void RemoteClients::require_quorum() const {
  if (sites_ - std::ssize(absent_) >= quorum_) return;
  Names names;
  for (const auto& [site, answered] : absent_) names.push_back(name_of(site));
  throw RunError(
      "round {} is below the quorum of {} sites, without {}. Start the server and the sites again to go on "
      "from the last finished round; sites.quorum and sites.deadline_seconds may be changed",
      round_, quorum_, fmt::join(names, ", "));
}

// A site has until the deadline to answer, and to come back if need be. One that also missed the last round, and is
// not connected, is waited for only if the quorum needs it.
std::map<int, Hub::Answer> RemoteClients::collect() {
  const std::vector<int> asked = std::exchange(asked_, {});
  const auto enough = [&](std::span<const Hub::Standing> sites) {
    int64_t present = sites_ - std::ssize(absent_);
    for (const int site : asked) {
      if (!sites[site].awaited) continue;
      if (sites[site].connected || !away_.contains(site) || --present < quorum_) return false;
    }
    return true;
  };
  const double seconds = plan_.config()[options::kDeadlineSeconds];
  hub_.wait(enough, after(seconds));
  std::map<int, Hub::Answer> answers;
  for (const int site : asked) {
    if (std::optional<Hub::Answer> answer = hub_.take(site)) {
      answers[site] = std::move(*answer);
    } else {
      drop(site, fmt::format("it did not answer within {} s", seconds));
    }
  }
  require_quorum();
  return answers;
}

void RemoteClients::exchange(std::span<const Call> calls, const Receiver& receive) {
  std::map<const std::string*, Parcel> parcels;  // A broadcast is hashed once.
  for (const Call& call : calls) {
    Parcel& parcel = parcels[call.request.get()];
    if (!parcel.bytes) parcel = Parcel(label_of(wire::decode_heading(*call.request)), call.request);
    post(call.client, parcel);
    has_model_[call.client] = !wire::evaluation_behind(parcel.label.substr(parcel.label.rfind(' ') + 1)).empty();
  }
  std::map<int, Hub::Answer> answers = collect();
  for (size_t place = 0; place < calls.size(); ++place) {
    auto found = answers.extract(calls[place].client);
    if (found.empty()) continue;
    ++answered_[found.key()];
    Hub::Answer& answer = found.mapped();
    receive(place, answer.fault.empty() ? std::move(answer.bytes)
                                        : wire::encode(wire::Response{.skipped = "rejected: " + answer.fault}));
  }
}

Arrays RemoteClients::model_for(int site) const {
  Arrays own;
  for (const Field& field : schema_for(plan_.protocol.for_evaluation, plan_.setup.network_of(site).name()))
    own[field.name] = model_.at(field.name);
  return own;
}

std::vector<SavedState> RemoteClients::save(int round) {
  const std::vector<Manifest> kept = manifests_in(folder_);
  std::vector<int> rounds(kept.size());
  std::ranges::transform(kept, rounds.begin(), &Manifest::round);
  for (int site = 0; site < sites_; ++site) {
    Names keep;
    for (const Manifest& manifest : kept) keep.push_back(manifest.parties.at(site + 1).sha256);
    ControlMessage memo{.facts = {{"keep", keep}, {"rounds", rounds}}};
    if (!has_model_[site] && has_second_rules(plan_.config())) memo.arrays = model_for(site);
    has_model_[site] = false;
    post(site, memo.as_request(kSave, round));
  }
  for (const auto& [site, answer] : collect()) {
    try {
      const Json facts = ControlMessage::from(wire::decode_response(answer.bytes).up).facts;
      const int64_t samples = facts.at("samples").get<uint32_t>();
      if (!is_state_hash(facts.at("state"))) throw InputError("it gave no hash");
      states_[site] = {.sha256 = facts.at("state")};
      plan_.data_summary.clients[site].train_samples = samples;
    } catch (const std::exception&) {
      drop(site, "its word that it has saved its state is malformed");
      continue;
    }
    hub_.mark(site, prelude(site));
  }
  require_quorum();
  ledger_.sync();
  record_attendance(folder_.path(), round, absent_, sites_);
  away_ = std::exchange(absent_, {});
  answered_.assign(sites_, 0);
  return states_;
}

void RemoteClients::finish(const RunSummary& summary, const Arrays& for_evaluation) {
  absent_.clear();
  model_ = for_evaluation;
  hub_.publish({{"state", "finished"}, {"round", summary.rounds}});
  for (int site = 0; site < sites_; ++site) {
    const Figure accuracy = summary.clients.at(site).scores.test.accuracy;
    const Json facts{{"digest", summary.digest}, {"accuracy", accuracy ? Json(*accuracy) : Json()}};
    post(site, ControlMessage{facts, model_for(site)}.as_request(kFinish, summary.rounds));
  }
  // First for all that may be dialling, and then for those that have come and are still busy.
  const auto none_awaited = [&](bool even_unconnected) {
    return [this, even_unconnected](std::span<const Hub::Standing> sites) {
      return std::ranges::none_of(asked_, [&](int site) {
        return sites[site].awaited && (sites[site].connected || (even_unconnected && !away_.contains(site)));
      });
    };
  };
  hub_.wait(none_awaited(true), after(plan_.config()[options::kHeartbeatSeconds]));
  hub_.wait(none_awaited(false), after(plan_.config()[options::kDeadlineSeconds]));
  ledger_.sync();
}

}  // namespace medley::sites
