#include "sites/site/mask_seeds.h"

#include "privacy/mask_format.h"
#include "privacy/masks.h"

namespace medley::sites {
namespace {

constexpr int kSeedsFormat = 1;

}  // namespace

MaskSeeds::MaskSeeds(const fs::path& folder) : file_(folder / "masks.json") {
  if (fs::exists(file_)) read_versioned(file_, kSeedsFormat, [&](const Json& json) { record_ = json; });
}

bool MaskSeeds::is_as_before(const std::string& key, const std::string& sha256) {
  Json& known = record_["answered"][key];
  if (!known.is_null()) return known == sha256;
  known = sha256;
  write_secret(file_, json_text(record_));
  return true;
}

std::vector<uint8_t> MaskSeeds::enter(const Spoke::Request& request, const std::string& step) {
  using namespace privacy::masking;
  const std::string summed = privacy::step_behind(step);
  upload_.clear();
  if (step.ends_with(kKeysStep)) {
    if (record_.is_null()) record_ = {{"format", kSeedsFormat}, {"secret", random_hex(32)}};
    sums_[summed] = fmt::format("{:.64} {}", request.epoch, request.number);
  }
  if (!sums_.contains(summed)) return {};
  const std::string name = sums_[summed] + ' ' + step;
  // Writing the first step down saves the secret too.
  if (!is_as_before(name, request.parcel.sha256))
    throw RunError("the server has asked for the step {} of one masked sum in two ways, which could unmask this site",
                   step);
  // A sum that is called off may come to its last step again, when the client has forgotten its secrets.
  if (step.ends_with(kUnmaskStep)) sums_.erase(summed);
  if (step == summed) upload_ = name + " reply";
  if (!step.ends_with(kKeysStep) && !step.ends_with(kSharesStep)) return {};
  const std::string hex = Hasher().add(record_.at("secret").get<std::string>()).add(name).finish();
  std::vector<uint8_t> seed;
  for (size_t at = 0; at < hex.size(); at += 2)
    seed.push_back(static_cast<uint8_t>(std::stoi(hex.substr(at, 2), nullptr, 16)));
  return seed;
}

bool MaskSeeds::may_send(const Parcel& reply) { return upload_.empty() || is_as_before(upload_, reply.sha256); }

void MaskSeeds::forget() {
  if (fs::remove(file_)) sync_to_disk(file_.parent_path());
  record_ = {};
  sums_.clear();
}

}  // namespace medley::sites
