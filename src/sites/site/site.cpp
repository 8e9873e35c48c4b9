#include "sites/site/site.h"

#include "core/schema.h"
#include "core/text.h"
#include "core/threads/parallel.h"
#include "core/threads/thread_pool.h"
#include "data/dictionary/departures.h"
#include "federation/plan/site_options.h"
#include "sites/site/mask_seeds.h"
#include "sites/site/participation.h"

namespace medley::sites {
namespace {

std::unique_ptr<Participation> participation_in(const Joining& joining, const Policy& policy, const Methods& methods) {
  if (joining.kind == StudyKind::kTraining) return training_at_site(joining, policy, methods);
  if (joining.rehearsal) throw InputError("this study is about the site's own data, so name that with --data");
  return joining.kind == StudyKind::kDescription ? description_at_site(joining, policy)
                                                 : evaluation_at_site(joining, policy);
}

// A site's link to the server, whatever the study.
class Site {
 public:
  Site(const Joining& joining, Console& console)
      : joining_(joining), console_(console), folder_(joining.out, joining.kit, console), seeds_(folder_.path()) {}

  Json run(const Methods& methods) try {
    const Policy policy(joining_.kit.folder / Kit::kPolicy);
    const std::unique_ptr<Participation> part = participation_in(joining_, policy, methods);
    part->require_allowed();
    for (const std::string& warning : part->take_warnings()) console_.warning(warning);
    part->begin(folder_, console_);
    return take_part(*part, policy);
  } catch (const DataDisagrees&) {
    leave(Leaving::kDataDisagrees);
    throw;
  } catch (const Interrupted&) {
    leave(Leaving::kStopped);
    throw;
  } catch (const InputError&) {
    if (!waiting_) leave(Leaving::kCannotJoin);
    throw;
  } catch (const std::exception&) {
    if (!waiting_) leave(Leaving::kFailed);
    throw;
  }

 private:
  void leave(Leaving reason) {
    if (tell_of_leaving(joining_.kit, joining_.route, folder_.instance(), reason))
      console_.record({.name = "left", .text = "the server was told what kind of reason this site has for leaving"});
  }

  Json take_part(Participation& part, const Policy& policy) {
    const Config& config = joining_.config;
    adopt_numerics(config);
    set_pool_size(available_cores());
    Spoke::Settings settings{.route = joining_.route,
                             .instance = folder_.instance(),
                             .limits = link_limits(config, joining_.kit.sites),
                             .patience_seconds = config[options::kReconnectSeconds]};
    // A site that has finished looks only once for a server that wants more rounds.
    const fs::path summary = folder_.path() / kSiteSummary;
    settings.dial_once = fs::exists(summary);
    settings.before_sending = [&](const Parcel& reply) {
      policy.check_bytes(reply.label, std::ssize(*reply.bytes), folder_.ledger().totals().bytes_sent);
      if (!joining_.keep_sent) return;
      fs::create_directories(folder_.path() / "sent");
      write_atomically(folder_.path() / "sent" / (reply.sha256 + ".safetensors"), *reply.bytes);
    };
    Spoke spoke(joining_.kit, settings, folder_.ledger(), console_.report());
    Json result;
    try {
      while (!part.result()) {
        waiting_ = true;
        const Spoke::Request request = spoke.next();
        waiting_ = false;
        serve(part, spoke, request);
      }
      spoke.leave();
      result = part.result().value_or(Json());
    } catch (const Unreachable&) {
      if (!fs::exists(summary)) throw;
      read_versioned(summary, kSiteFormat, [&](const Json& json) { result = json; });
    }
    folder_.ledger().sync();
    return result;
  }

  // The only way out of the site.
  void serve(Participation& part, Spoke& spoke, const Spoke::Request& request) {
    const std::string& bytes = *request.parcel.bytes;
    const wire::Request heading = wire::decode_heading(bytes);
    const std::vector<uint8_t> seed = seeds_.enter(request, heading.step);
    std::string answer;
    if (privacy::step_behind(heading.step) == kMaskedTotal) {
      answer = add_to_total(wire::decode_request(bytes), seed);
    } else {
      answer = heading.step.starts_with("site/") ? attend(part, wire::decode_request(bytes))
                                                 : part.work(heading, bytes, seed);
    }
    if (!request.wants_reply) return;
    // An upload with noise, or from a GPU, is another one each time.
    const Parcel reply(label_of(heading), std::move(answer));
    spoke.answer(request, seeds_.may_send(reply) ? reply : Parcel(reply.label, wire::encode(wire::Response{})));
  }

  std::string attend(Participation& part, const wire::Request& request) try {
    ControlMessage reply = part.attend(request.step, request.round, ControlMessage::from(request.down));
    for (const std::string& warning : part.take_warnings()) console_.warning(warning);
    if (request.step == kSave || request.step == kFinish) seeds_.forget();
    held_back_ = reply.facts.contains(kHeldBack) ? reply.arrays : Arrays();
    if (!held_back_.empty()) reply.arrays = zeros_for(held_back_sum().fields);
    return wire::encode(wire::Response{.up = reply.fields()});
  } catch (const Json::exception& error) {
    throw RunError("the server's message for {} is malformed: {}", request.step, error.what());
  }

  privacy::MaskedStep held_back_sum() const {
    return masked_total_of(held_back_, joining_.kit.sites, mask_threshold(joining_.config, joining_.kit.sites));
  }

  std::string add_to_total(wire::Request request, const std::vector<uint8_t>& seed) {
    if (held_back_.empty()) throw RunError("the server asked for a masked sum, and this site has nothing for one");
    const privacy::MaskedStep sum = held_back_sum();
    const std::vector<Step> steps = sum.steps();
    check_message(request.down, std::ranges::find(steps, request.step, &Step::name)->down, "the server");
    if (!seed.empty()) request.down[privacy::kMaskSeed] = Array::from(seed);
    const Message down(request.down);
    const int self = joining_.kit.party;
    const Message up = request.step == sum.name ? masker_.mask(sum, Message(held_back_).fields(), down, self)
                                                : masker_.handle(sum, request.step, down, self, privacy::Entropy());
    return wire::encode(wire::Response{.up = up.arrays()});
  }

  const Joining& joining_;
  Console& console_;
  PartyFolder folder_;  // First, so that its log has whatever is wrong with the rest.
  MaskSeeds seeds_;
  privacy::Masker masker_;
  Arrays held_back_;
  bool waiting_ = false;  // What fails then is the link, and the server knows why.
};

}  // namespace

Json join(const Joining& joining, const Methods& methods, Console& console) {
  console.watch_expiry(joining.kit, joining.kit.credentials());  // before the data, which may take long
  return Site(joining, console).run(methods);
}

// What needs no server comes first, so that it can be read without one.
void check(const Joining& joining, const Methods& methods, bool with_server, Observer& observer, std::FILE* out) {
  constexpr double kSecondsForAnAnswer = 20;
  const Kit& kit = joining.kit;
  const Policy policy(kit.folder / Kit::kPolicy);
  const std::unique_ptr<Participation> part = participation_in(joining, policy, methods);
  for (const std::string& warning : part->take_warnings()) observer.warning(warning);
  part->disclose(observer, out);
  std::fflush(out);
  part->require_allowed();
  fmt::print(out, "\nPolicy: {} allows all of this\n", printable((kit.folder / Kit::kPolicy).string()));
  std::fflush(out);
  if (!with_server) return;
  const Json status = ask_status(kit, joining.route, kSecondsForAnAnswer);
  if (const std::string study = status.value("study", ""); study != kit.study) {
    throw RunError("the server is running {}, so this one cannot be held against it yet",
                   study.empty() ? "the first study" : "the study " + study);
  }
  if (status.value("study_sha256", "") != kit.study_sha256)
    throw InputError("the server has other files for the study {} than this site has approved", kit.study);
  require_settings(joining.config, methods, status.at("settings"), "the server");
  part->require_fit(status);
  fmt::print(out, "Server: {} is trusted, accepts this site, and has the same settings\n", joining.route.server.text());
  if (joining.kind != StudyKind::kTraining) return;
  fmt::print(out, "Other sites: {}\n",
             status.contains("expected") ? "this site's data goes with theirs"
                                         : "none has joined yet, so there is no data to compare with");
}

}  // namespace medley::sites
