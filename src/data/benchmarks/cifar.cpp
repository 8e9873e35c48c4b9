#include "data/benchmarks/cifar.h"

#include <array>
#include <cstring>

#include "core/text.h"
#include "medley/errors.h"

namespace medley {
namespace {

constexpr std::array<std::string_view, 8> kNames{"data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin",
                                                 "data_batch_4.bin", "data_batch_5.bin", "test_batch.bin",
                                                 "train.bin",        "test.bin"};
constexpr size_t kTestOf10 = 5;
constexpr size_t kTrainOf100 = 6;
constexpr int64_t kPixels = int64_t{3} * 32 * 32;
// The format has no header to check, so this bounds what a compressed file can unpack to. The largest real one is 147
// MiB.
constexpr int64_t kMaxFileBytes = int64_t{1} << 30U;

}  // namespace

bool CifarReader::recognises(const std::string& name) { return std::ranges::find(kNames, name) != kNames.end(); }

void CifarReader::add(const StoredFile& file) {
  const size_t position = std::ranges::find(kNames, file.name) - kNames.begin();
  const int64_t classes = position < kTrainOf100 ? 10 : 100;
  const int64_t label_bytes = classes == 10 ? 1 : 2;
  const int64_t record = label_bytes + kPixels;
  if (parts_.contains(position) || (!empty() && parts_.begin()->second.classes != classes)) {
    throw InputError("{} belongs to a second CIFAR data set; keep each in a folder of its own", file.where);
  }

  const std::string bytes = file.read(kMaxFileBytes + 1);
  const int64_t size = std::ssize(bytes);
  if (size > kMaxFileBytes)
    throw InputError("{} is larger than the limit of {}", file.where, human_bytes(kMaxFileBytes));
  if (size == 0 || size % record != 0) {
    throw InputError("{} is cut off, or is not CIFAR-{}: its {} bytes are not a whole number of {}-byte records",
                     file.where, classes, with_commas(size), record);
  }
  Dataset part{.samples = Array(DType::kUint8, {size / record, 3, 32, 32}), .classes = classes};
  if (file.name.starts_with("test")) part.official_test = size / record;
  for (int64_t row = 0; row < size / record; ++row) {
    const char* pixels = bytes.data() + row * record + label_bytes;
    const int64_t label = static_cast<unsigned char>(pixels[-1]);
    if (label >= classes) {
      throw InputError("{}: record {} has the label {}, and CIFAR-{} has no such class", file.where, row, label,
                       classes);
    }
    part.labels.push_back(label);
    std::memcpy(part.samples.bytes().data() + row * kPixels, pixels, kPixels);
  }
  parts_.emplace(position, std::move(part));
}

void CifarReader::check_complete(const std::string& source, std::vector<std::string>& warnings) const {
  const bool ten = parts_.begin()->first < kTrainOf100;
  const size_t first = ten ? 0 : kTrainOf100;
  const size_t last = ten ? kTestOf10 : kNames.size() - 1;
  for (size_t position = first; position <= last; ++position) {
    if (parts_.contains(position)) continue;
    const auto next = parts_.upper_bound(position);
    if (position == first || position == last || (next != parts_.end() && next->first != last)) {
      throw InputError("{} is missing from {}", kNames[position], source);
    }
    warnings.push_back(fmt::format("{} has no {}, so this is only a part of CIFAR-10", source, kNames[position]));
  }
}

Dataset CifarReader::finish() {
  std::vector<Dataset> parts;
  parts.reserve(parts_.size());
  for (auto& [position, part] : parts_) parts.push_back(std::move(part));
  parts_.clear();
  const int64_t classes = parts.front().classes;
  return concatenate(std::move(parts), classes);
}

}  // namespace medley
