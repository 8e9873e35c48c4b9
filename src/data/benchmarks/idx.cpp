#include "data/benchmarks/idx.h"

#include <cstring>

#include "core/text.h"
#include "medley/errors.h"

namespace medley {
namespace {

constexpr char kUnsignedByte = 0x08;

// Where "images-idx3" or "labels.idx1" begins in a name.
size_t find_role(const std::string& name, const std::string& role, const std::string& suffix) {
  return std::min(name.find(role + '-' + suffix), name.find(role + '.' + suffix));
}

size_t find_images(const std::string& name) { return find_role(name, "images", "idx3"); }
size_t find_labels(const std::string& name) { return find_role(name, "labels", "idx1"); }

Array read_idx(const StoredFile& file, int sides) {
  const std::string header = file.read(4 + 4 * int64_t{sides});
  if (std::ssize(header) < 4 + 4 * sides) throw InputError("{} is cut off inside its header", file.where);
  if (header[0] != 0 || header[1] != 0 || header[2] != kUnsignedByte || header[3] != sides) {
    throw InputError("{} is not an IDX file of unsigned bytes in {} dimensions: it begins {:02x}", file.where, sides,
                     fmt::join(std::as_bytes(std::span(header).first(4)), " "));
  }
  Shape shape(sides);
  for (int i = 0; i < 4 * sides; ++i) shape[i / 4] = shape[i / 4] * 256 + static_cast<unsigned char>(header[4 + i]);
  const int64_t size = count_of(shape);
  const int64_t sample = count_of({shape.begin() + 1, shape.end()});
  if (size > kMaxDataBytes || sample > kMaxSampleValues || sample == 0) {
    throw InputError("{} claims the shape {}; the limits are {} in all and 1 to {} values a sample", file.where, shape,
                     human_bytes(kMaxDataBytes), with_commas(kMaxSampleValues));
  }
  const std::string bytes = file.read(size + 1);
  if (std::ssize(bytes) < size) {
    throw InputError("{} is cut off: the shape {} needs {} bytes and it holds {}", file.where, shape, with_commas(size),
                     with_commas(std::ssize(bytes)));
  }
  if (std::ssize(bytes) > size) throw InputError("{} is longer than its shape {} allows", file.where, shape);
  if (sides == 3) shape.insert(shape.begin() + 1, 1);  // one channel
  Array array(DType::kUint8, shape);
  std::memcpy(array.bytes().data(), bytes.data(), size);
  return array;
}

}  // namespace

bool IdxReader::recognises(const std::string& name) {
  return name.ends_with("ubyte") && std::min(find_images(name), find_labels(name)) != std::string::npos;
}

std::string IdxReader::pair_of(const std::string& name) {
  return name.substr(0, std::min(find_images(name), find_labels(name)));
}

void IdxReader::add(const StoredFile& file) {
  Pair& pair = pairs_[pair_of(file.name)];
  const bool images = find_images(file.name) != std::string::npos;
  Part& part = images ? pair.images : pair.labels;
  if (!part.where.empty()) throw InputError("{} and {} hold the same part of the data", part.where, file.where);
  part = {.where = file.where, .values = read_idx(file, images ? 3 : 1)};
}

bool IdxReader::labelled() const {
  return std::ranges::none_of(pairs_, [](const auto& pair) { return pair.second.labels.where.empty(); });
}

Dataset IdxReader::finish(bool need_labels) {
  std::vector<std::pair<std::string, Pair>> pairs(pairs_.begin(), pairs_.end());
  pairs_.clear();
  const auto for_training = [](const auto& pair) { return pair.first.find("train") != std::string::npos; };
  std::ranges::stable_partition(pairs, for_training);

  std::vector<Dataset> parts;
  int64_t classes = 0;
  for (auto& [prefix, pair] : pairs) {
    auto& [images, labels] = pair;
    if (labels.where.empty()) {
      if (need_labels) throw InputError("{} has no {}labels-idx1-ubyte beside it", images.where, prefix);
      labels.values = Array::from(std::vector<uint8_t>(images.values.shape()[0]));
    }
    if (images.where.empty()) throw InputError("{} has no {}images-idx3-ubyte beside it", labels.where, prefix);
    if (images.values.shape()[0] != labels.values.count()) {
      throw InputError("{} holds {} images, but {} holds {} labels", images.where, images.values.shape()[0],
                       labels.where, labels.values.count());
    }
    const auto values = labels.values.values<uint8_t>();
    parts.push_back({.samples = std::move(images.values), .labels = {values.begin(), values.end()}});
    if (for_training(pairs.front()) && prefix.find("train") == std::string::npos)
      parts.back().official_test = std::ssize(values);
    if (parts.back().sample_shape() != parts.front().sample_shape()) {
      throw InputError("{} holds images of {}, but {} of {}", images.where, parts.back().sample_shape(),
                       pairs.front().second.images.where, parts.front().sample_shape());
    }
    for (const int64_t label : parts.back().labels) classes = std::max(classes, label + 1);
  }
  return concatenate(std::move(parts), classes);
}

}  // namespace medley
