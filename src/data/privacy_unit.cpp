#include "data/privacy_unit.h"

#include <numeric>
#include <unordered_map>

#include "core/hash.h"
#include "data/options.h"
#include "medley/random.h"

namespace medley {
namespace {

uint64_t hash_of_row(const Dataset& data, int64_t row) {
  Hasher hasher;
  for (const Array* array : {&data.samples, &data.targets}) {
    const size_t size = array->bytes().size() / data.size();
    hasher.add(array->bytes().subspan(row * size, size));
  }
  return std::stoull(hasher.finish().substr(0, 16), nullptr, 16);
}

}  // namespace

std::string privacy_unit(const Config& config) {
  return config.given(options::kPrivacyUnit) ? config[options::kPrivacyUnit] : "site";
}

Patients::Patients(const View& data, const Config& config) {
  if (privacy_unit(config) == "group" && data.size() > 0) of_row = data.groups();
  if (of_row.empty()) {
    of_row.resize(data.size());
    std::iota(of_row.begin(), of_row.end(), 0);
  }
  std::unordered_map<int64_t, int64_t> numbers;
  std::vector<int64_t> sizes(of_row.size());
  for (int64_t& patient : of_row) ++sizes[patient = numbers.try_emplace(patient, numbers.size()).first->second];
  count = std::ssize(numbers);
  for (const int64_t patient : of_row) weights.push_back(1 / static_cast<double>(sizes[patient]));
}

Share cut_by_content(const Corpus& corpus, const Config& config, int64_t seed) {
  const Dataset& data = *corpus.data;
  const auto group_of = [&](int64_t row) { return data.groups.empty() ? row : data.groups[row]; };
  std::unordered_map<int64_t, uint64_t> hashes;
  for (int64_t row = 0; row < data.size(); ++row) hashes[group_of(row)] += hash_of_row(data, row);
  Share share;
  for (int64_t row = 0; row < data.size(); ++row) {
    Stream draws = Stream(seed, kServer, 0, "sides").fork(static_cast<int64_t>(hashes[group_of(row)]));
    const bool tests = draws.uniform() < config[options::kTestFraction] && corpus.uncut;
    const bool validates = draws.uniform() < config[options::kValidationFraction];
    Side side = data.official_side(row);
    if (side == Side::kTrain && (tests || validates)) side = tests ? Side::kTest : Side::kValidation;
    share.on(side).push_back(row);
  }
  return share;
}

}  // namespace medley
