#include "data/images/image_folder.h"

#include <atomic>
#include <set>

#include "core/files.h"
#include "core/text.h"
#include "core/threads/parallel.h"
#include "core/threads/run_context.h"
#include "data/cache.h"
#include "data/images/image_layout.h"
#include "data/images/pixel_range.h"
#include "data/split/leaks.h"
#include "formats/images/decode.h"
#include "formats/images/dicom.h"
#include "formats/tables/cells.h"
#include "image/filters.h"
#include "medley/errors.h"

namespace medley {
namespace {

constexpr int64_t kMaxFileBytes = int64_t{512} << 20U;
constexpr size_t kMostLookedAt = 500;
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

// Looks at the headers of some evenly spaced files for what the reading leaves open.
void choose_shape(const std::vector<fs::path>& files, Reading& reading) {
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

// The range of the values in all files of 16 bits, if some evenly spaced files show that there are any.
std::optional<PixelRange> range_in_use(const std::vector<fs::path>& files) {
  std::vector<fs::path> candidates;
  std::ranges::copy_if(files, std::back_inserter(candidates),
                       [](const fs::path& file) { return !lower_case(file.extension().string()).starts_with(".j"); });
  bool deep = false;
  for (size_t i = 0; i < candidates.size() && !deep; i += candidates.size() / kMostLookedAt + 1)
    deep = with_file(candidates[i], image_header).bits > 8;
  if (!deep) return std::nullopt;
  std::vector<std::optional<PixelRange>> ranges(candidates.size());
  parallel_for(candidates.size(), available_cores(), [&](size_t i) {
    ranges[i] = with_file(candidates[i], [](std::string_view bytes) {
      return image_header(bytes).bits > 8 ? decode_image(bytes).values : std::nullopt;
    });
  });
  std::optional<PixelRange> all;
  for (const std::optional<PixelRange>& range : ranges) {
    if (range) all = range->joined(all.value_or(*range));
  }
  return round_range(all.value_or(PixelRange()));
}

void decode_all(const fs::path& root, const std::vector<fs::path>& files, RawSamples& records) {
  const Reading& reading = records.preparation.reading;
  const Shape shape{std::ssize(files), reading.channels, reading.image_size[0], reading.image_size[1]};
  check_size({1, shape[1], shape[2], shape[3]}, DType::kUint8, root.string());
  const int64_t size = count_of(shape) / shape[0];
  // With four pixels for each that is kept, the JPEG decoder's cheap shrinking makes no visible difference.
  const Decoding decoding{.enough = 4 * std::max(shape[2], shape[3]),
                          .range = reading.pixel_range.value_or(PixelRange()),
                          .first_flaw_only = reading.rules == 1};
  std::atomic<int64_t> deep = 0;
  std::atomic<int64_t> clipped = 0;
  const SampleMaker make = [&](int64_t first, std::span<uint8_t> out) {
    parallel_for(out.size() / size, available_cores(), [&](size_t i) {
      Decoded found =
          with_file(files[first + i], [&](std::string_view bytes) { return decode_image(bytes, decoding); });
      deep += found.values ? 1 : 0;
      clipped += found.values && found.values->joined(decoding.range) != decoding.range ? 1 : 0;
      write_pixels(std::move(found.image), shape, &out[i * size]);
    });
  };
  if (reading.cache == Caching::kAlways || (reading.cache == Caching::kAuto && count_of(shape) >= kCachedFrom)) {
    const std::string stamp =
        fmt::format("{} {} {} {}", stamp_of(files), reading.rules, decoding.range.low, decoding.range.high);
    records.data = {.samples = cached_samples(root, stamp, shape, make), .on_disk = true};
  } else {
    check_size(shape, DType::kUint8, root.string());
    records.data = {.samples = Array(DType::kUint8, shape)};
    make(0, records.data.samples.values<uint8_t>());
  }
  if (deep > 0 || (reading.pixel_range && records.data.on_disk)) tell_of_range(decoding.range, clipped, records);
  if (deep == 0 || reading.pixel_range || reading.rules == 1) return;
  records.warn(
      fmt::format("{} of the images have 16 bits, unlike the rest, and keep only their upper 8. Set "
                  "data.pixel_range to the range that they use",
                  with_commas(deep)));
}

// A patient's ID becomes the number of a group, and is kept nowhere.
void read_dicom_headers(const std::vector<fs::path>& files, RawSamples& records) {
  std::vector<DicomHeader> headers(files.size());
  parallel_for(files.size(), available_cores(), [&](size_t i) {
    if (is_image_name(lower_case(files[i].filename().string()))) return;
    headers[i] = with_file(
        files[i], [](std::string_view bytes) { return is_dicom(bytes) ? dicom_header(bytes) : DicomHeader(); });
  });
  const auto is_series = [](const DicomHeader& header) { return header.frames > 1; };
  if (const auto first = std::ranges::find_if(headers, is_series); first != headers.end()) {
    records.warn(fmt::format("{} of the DICOM files have several frames, such as {}, and only the middle one is used",
                             with_commas(std::ranges::count_if(headers, is_series)),
                             files[first - headers.begin()].string()));
  }
  const Reading& reading = records.preparation.reading;
  std::set<std::string> patients;
  for (const DicomHeader& header : headers) patients.insert(header.patient);
  if (!reading.needs_labels() || !reading.group.empty() || !records.tags.front().group.empty() ||
      patients == std::set<std::string>{""})
    return;
  if (patients.size() == 1) {
    return records.warn(
        likely_leak("all DICOM files have one PatientID, so one patient's images can be on both sides "
                    "of the split. Name the patients in a table's column, and that in split.group"));
  }
  for (size_t i = 0; i < files.size(); ++i)
    records.tags[i].group =
        fmt::format("p{}", hash_of(headers[i].patient.empty() ? files[i].string() : headers[i].patient));
  records.note(
      "the images of one PatientID stay on one side of the split; split.group or data.folders would give other groups");
}

}  // namespace

bool is_image_name(const std::string& name) {
  return name.ends_with(".png") || name.ends_with(".jpg") || name.ends_with(".jpeg") || name.ends_with(".jfif");
}

bool is_dicom_name(const std::string& name) { return name.ends_with(".dcm") || name.ends_with(".dicom"); }

RawSamples read_images(const fs::path& root, std::vector<Entry> files, const Reading& reading) {
  RawSamples records{.preparation = {.reading = reading}};
  tag_images(root, files, records);
  check_counts(records);
  std::vector<fs::path> paths(files.size());
  std::ranges::transform(files, paths.begin(), &Entry::path);
  decode_images(root, paths, records);
  return records;
}

void decode_images(const fs::path& root, const std::vector<fs::path>& files, RawSamples& records) {
  Reading& reading = records.preparation.reading;
  read_dicom_headers(files, records);
  choose_shape(files, reading);
  // A model that was trained on 8 bits has no range to keep to, and decode_all() says so.
  if (reading.rules > 1 && reading.needs_labels() && !reading.pixel_range) reading.pixel_range = range_in_use(files);
  decode_all(root, files, records);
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
