#include "data/image_folder.h"

#include <map>
#include <ranges>

#include "core/error.h"
#include "core/files.h"
#include "core/parallel.h"
#include "core/stop.h"
#include "core/text.h"
#include "data/cache.h"
#include "image/decode.h"
#include "image/filters.h"

namespace medley {
namespace {

constexpr int64_t kMaxFileBytes = int64_t{512} << 20U;
constexpr int64_t kCachedFrom = int64_t{64} << 20U;

// Runs `work` on a file's bytes, and names the file in what it complains of.
template <class Work>
auto with_file(const fs::path& file, const Work& work) {
  check_stop();
  const std::string bytes = read_file(file, kMaxFileBytes);
  try {
    return work(bytes);
  } catch (const InputError& error) {
    throw InputError("{}: {}", file.string(), error.what());
  }
}

// Tiny-ImageNet has train/CLASS/images/, and val/images/ with the classes in a file beside it.
void apply_annotations(std::vector<Entry>& files) {
  std::map<fs::path, std::map<std::string, std::string>> classes_under;
  const auto fits = [](const Entry& file) { return file.folders.size() >= 2 && file.folders.back() == "images"; };
  if (!std::ranges::all_of(files, fits)) return;
  for (Entry& file : files) {
    file.folders.pop_back();
    if (file.folders.back() != "val") continue;
    const fs::path list = file.path.parent_path().parent_path() / "val_annotations.txt";
    const auto [classes, fresh] = classes_under.try_emplace(list);
    const std::string text = fresh && fs::exists(list) ? decode_text(read_file(list, kMaxFileBytes)) : "";
    for (const auto line : std::views::split(text, '\n')) {
      Names cells;
      for (const auto cell : std::views::split(line, '\t')) cells.emplace_back(cell.begin(), cell.end());
      if (cells.size() >= 2) classes->second[cells[0]] = cells[1];
    }
    const auto found = classes->second.find(file.path.filename());
    if (found != classes->second.end()) file.folders.push_back(found->second);
  }
}

// Leaves each file with the folders [class] or [client, class], and drops those that lie higher, in no class.
void keep_labelled(const fs::path& root, std::vector<Entry>& files, Names& warnings) {
  std::map<size_t, int64_t> depths;
  for (const Entry& file : files) depths[file.folders.size()] += file.side == Side::kTrain ? 1 : 0;
  const size_t depth = std::ranges::max_element(depths, {}, [](const auto& count) { return count.second; })->first;
  if (depth == 0) {
    throw InputError("{} is not training data as it stands: its images need a folder for each class, as in cats/1.png",
                     root.string());
  }
  const auto deeper = std::ranges::find_if(files, [&](const Entry& file) { return file.folders.size() > depth; });
  if (deeper != files.end())
    throw InputError("{} lies deeper than the other images, so its class is unclear", deeper->path.string());
  const auto is_loose = [&](const Entry& file) { return file.folders.size() < depth; };
  if (const auto loose = std::ranges::find_if(files, is_loose); loose != files.end()) {
    const std::string example = loose->path;
    warnings.push_back(fmt::format("images in no class's folder are not used: {}, such as {}",
                                   with_commas(static_cast<int64_t>(std::erase_if(files, is_loose))), example));
  }
  drop_common_folders(files, 1);
  if (files.front().folders.size() > 2) {
    throw InputError("{} lies under more folders than a client's and a class's. Name a folder further down",
                     files.front().path.string());
  }
}

// Looks at the headers of some evenly spaced files for what the reading leaves open.
void choose_shape(const std::vector<fs::path>& files, Reading& reading) {
  constexpr size_t kMostLookedAt = 500;
  constexpr int64_t kLargestKept = 256;
  constexpr int64_t kLargestSquare = 64;
  if (!reading.image_size.empty() && reading.channels > 0) return;
  std::vector<ImageHeader> headers;
  for (size_t i = 0; i < files.size(); i += files.size() / kMostLookedAt + 1)
    headers.push_back(with_file(files[i], image_header));
  if (reading.channels == 0) reading.channels = std::ranges::max(headers, {}, &ImageHeader::channels).channels;
  if (!reading.image_size.empty()) return;
  const auto shorter = [](const ImageHeader& header) { return std::min(header.height, header.width); };
  std::ranges::sort(headers, {}, shorter);
  const ImageHeader median = headers[headers.size() / 2];
  const auto alike = [&](const ImageHeader& other) {
    return other.height == median.height && other.width == median.width;
  };
  const bool keep = std::ranges::all_of(headers, alike) && std::max(median.height, median.width) <= kLargestKept;
  reading.image_size = keep ? Shape{median.height, median.width} : Shape(2, std::min(shorter(median), kLargestSquare));
}

// `shape` is [n, channels, height, width].
void write_pixels(Image image, const Shape& shape, uint8_t* out) {
  if (image.height != shape[2] || image.width != shape[3])
    image = resized(image, shape[2], shape[3], Resampling::kBilinear);
  std::ranges::transform(quantised(with_channels(image, shape[1])).values, out,
                         [](float value) { return static_cast<uint8_t>(value); });
}

Dataset decoded(const fs::path& root, const std::vector<fs::path>& files, const Reading& reading) {
  const Shape shape{std::ssize(files), reading.channels, reading.image_size[0], reading.image_size[1]};
  check_size({1, shape[1], shape[2], shape[3]}, DType::kUint8, root.string());
  const int64_t size = count_of(shape) / shape[0];
  const SampleMaker make = [&](int64_t first, std::span<uint8_t> out) {
    parallel_for(out.size() / size, available_cores(), [&](size_t i) {
      // With four pixels for each that is kept, the JPEG decoder's cheap shrinking makes no visible difference.
      const auto decode = [&](std::string_view bytes) { return decode_image(bytes, 4 * std::max(shape[2], shape[3])); };
      write_pixels(with_file(files[first + i], decode), shape, &out[i * size]);
    });
  };
  if (reading.cache == Caching::kAlways || (reading.cache == Caching::kAuto && count_of(shape) >= kCachedFrom))
    return {.samples = cached_samples(root, stamp_of(files), shape, make), .on_disk = true};
  check_size(shape, DType::kUint8, root.string());
  Dataset data{.samples = Array(DType::kUint8, shape)};
  make(0, data.samples.values<uint8_t>());
  return data;
}

}  // namespace

bool is_image_name(const std::string& name) {
  return name.ends_with(".png") || name.ends_with(".jpg") || name.ends_with(".jpeg") || name.ends_with(".jfif");
}

Records read_images(const fs::path& root, std::vector<Entry> files, const Reading& reading) {
  Records records{.preparation = {.reading = reading}};
  apply_annotations(files);
  take_sides_from_folders(files);
  if (reading.needs_labels()) keep_labelled(root, files, records.warnings);
  std::vector<fs::path> paths;
  paths.reserve(files.size());
  for (const Entry& file : files) {
    paths.push_back(file.path);
    records.tags.push_back({.place = {std::make_shared<const std::string>(file.path)},
                            .side = file.side,
                            .label = file.folders.empty() ? "" : file.folders.back(),
                            .client = file.folders.size() == 2 ? file.folders.front() : ""});
  }
  choose_shape(paths, records.preparation.reading);
  records.data = decoded(root, paths, records.preparation.reading);
  return records;
}

Dataset with_image_shape(Dataset data, const Reading& reading) {
  Shape shape = data.samples.shape();
  if (data.modality != Modality::kImage || shape.size() != 4) return data;
  if (reading.channels > 0) shape[1] = reading.channels;
  std::ranges::copy(reading.image_size, shape.begin() + 2);
  if (shape == data.samples.shape()) return data;
  if (data.samples.dtype() != DType::kUint8 || data.why_not_images()) {
    throw InputError("the images are {}, and {} is needed. Only grey or colour pixels of 0 to 255 can be converted",
                     fmt::join(data.sample_shape(), "×"), fmt::join(std::span(shape).subspan(1), "×"));
  }
  check_size(shape, DType::kUint8, "data.image_size");
  const Array pixels(DType::kUint8, shape);
  parallel_for(shape[0], available_cores(), [&](size_t row) {
    check_stop();
    write_pixels(data.image(static_cast<int64_t>(row)), shape,
                 &pixels.values<uint8_t>()[row * pixels.count() / shape[0]]);
  });
  data.samples = pixels;
  return data;
}

}  // namespace medley
