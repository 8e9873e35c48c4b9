#include "data/sources/load.h"

#include <cmath>
#include <set>

#include "core/files.h"
#include "core/text.h"
#include "data/benchmarks/benchmarks.h"
#include "data/cache.h"
#include "data/images/image_folder.h"
#include "data/reading_options.h"
#include "data/sources/array_samples.h"
#include "data/tables/table_samples.h"
#include "formats/archive.h"
#include "formats/tables/table.h"
#include "medley/errors.h"

namespace medley {
namespace {

[[noreturn]] void refuse_unknown(const fs::path& path) {
  throw InputError(
      "{} holds no data that medley reads. It reads CSV, TSV and Parquet tables, the files of Stata, SPSS and SAS, "
      "xlsx "
      "workbooks (save any other spreadsheet as CSV), npy and npz arrays, folders of PNG, JPEG and DICOM images, IDX "
      "files (train-images-idx3-ubyte with its labels), the binary "
      "version of CIFAR (data_batch_1.bin or train.bin; not the Python version), and PFLlib folders (config.json, "
      "train/0.npz, test/0.npz)",
      path.string());
}

// A key that would do nothing is a misunderstanding.
void refuse_keys(const fs::path& path, const Reading& reading, Format format) {
  using namespace options;
  const auto refuse = [&](bool given, const Declaration& option) {
    if (given) throw InputError("{} does not apply to the kind of files in {}", option.key, path.string());
  };
  if (format != Format::kTable) refuse(!reading.categorical.value_or(Names()).empty(), kCategorical);
  if (!reading.needs_labels()) return;
  if (format != Format::kTable) {
    refuse(!reading.ignore.empty(), kIgnore);
    refuse(!reading.missing.empty(), kMissing);
    refuse(!reading.numeric.value_or(Names()).empty(), kNumeric);
    refuse(reading.window > 0, kWindow);
    refuse(reading.skip_lines.has_value(), kSkipLines);
    refuse(!reading.id.empty(), kId);
    refuse(!reading.images.empty(), kImages);
    refuse(!reading.sheet.empty(), kSheet);
    refuse(!reading.where.empty(), kWhere);
    refuse(!reading.optional.empty(), kOptional);
    refuse(reading.mapping != nullptr, kColumnMapping);
    refuse(reading.at_site && reading.dictionary, kDictionary);
    refuse(!reading.dates.empty(), kDates);
    refuse(!reading.subgroups.empty(), kSubgroups);
    refuse(!reading.reference.empty(), kReference);
    refuse(!reading.interactions.empty(), kInteractions);
  }
  if (format != Format::kImage) refuse(!reading.folders.empty(), kFolders);
  if (format == Format::kTable || format == Format::kArray) return;
  if (!reading.classifies()) {
    throw InputError(
        "{} has only classes. For {}, give a table with the targets, whose column data.images names the images",
        path.string(), kTaskNames[static_cast<size_t>(reading.task)]);
  }
  refuse(!reading.label.empty(), kLabel);
  refuse(!reading.client.empty(), kClient);
  refuse(!reading.side.empty(), kSide);
  if (format == Format::kImage && !reading.group.empty()) {
    throw InputError(
        R"(split.group names a column, and {} holds images. data.folders = ["class", "group"] is for those)",
        path.string());
  }
  refuse(!reading.group.empty(), kSplitGroup);
  refuse(!reading.merge.empty() && format != Format::kImage, kMerge);
}

Corpus with_reading(Corpus corpus, const Reading& reading) {
  Preparation preparation = corpus.preparation ? *corpus.preparation : Preparation();
  preparation.reading = reading;
  corpus.preparation = std::make_shared<Preparation>(std::move(preparation));
  if (reading.classes.empty() || !reading.needs_labels()) return corpus;
  if (std::ssize(reading.classes) < corpus.data->classes)
    throw InputError("data.classes names {} classes, and the data has {}", reading.classes.size(),
                     corpus.data->classes);
  Dataset named = *corpus.data;
  named.class_names = reading.classes;
  named.classes = std::ssize(reading.classes);
  corpus.data = std::make_shared<Dataset>(std::move(named));
  return corpus;
}

void warn_of_unnamed_images(const std::vector<Entry>& images, RawSamples& records) {
  std::set<fs::path> used;
  for (const std::string& file : records.files) used.insert(fs::absolute(file).lexically_normal());
  Names unused;
  for (const Entry& image : images) {
    if (!used.contains(fs::absolute(image.path).lexically_normal())) unused.push_back(image.path);
  }
  if (unused.empty()) return;
  records.warn(
      fmt::format("these images are not used, since no row that is used names them: {}", first_few(unused, 3)));
}

Corpus read_any(const fs::path& path, const Reading& reading, bool may_unpack);

Corpus read_archive(const fs::path& path, const Listing& listing, const Reading& reading) {
  if (listing.files.size() > 1) {
    throw InputError("{} holds {} archives, and medley unpacks one. Unpack them, or name one in data.path",
                     path.string(), listing.files.size());
  }
  Corpus corpus = read_any(unpacked(listing.files.front().path), reading, false);
  corpus.files = {listing.files.front().path};
  std::ranges::copy(listing.warnings, std::back_inserter(corpus.warnings));
  return corpus;
}

Corpus read_any(const fs::path& path, const Reading& reading, bool may_unpack) {
  if (std::optional<Corpus> corpus = read_benchmark(path, reading.needs_labels())) {
    refuse_keys(path, reading, Format::kOther);
    return with_reading(std::move(*corpus), reading);
  }
  Listing listing = choose_files(path, reading);
  const Format format = listing.format == Format::kPlainText ? Format::kTable : listing.format;
  if (format == Format::kArchive && may_unpack) return read_archive(path, listing, reading);
  if (format >= Format::kArchive) refuse_unknown(path);
  refuse_keys(path, reading, format);
  RawSamples records;
  if (format == Format::kImage) {
    records = read_images(path, std::move(listing.files), reading);
  } else if (format == Format::kArray) {
    records = read_arrays(std::move(listing.files), reading);
  } else {
    records = read_tables(std::move(listing.files), reading);
    warn_of_unnamed_images(listing.images, records);
  }
  std::ranges::copy(listing.warnings, std::back_inserter(records.warnings));
  std::ranges::copy(listing.notes, std::back_inserter(records.preparation.notes));
  return assemble(std::move(records));
}

int64_t vocabulary_of(const Array& tokens, const Reading& reading, const fs::path& path) {
  const int64_t most = std::max(reading.vocabulary, kWordBuckets);
  int64_t size = reading.vocabulary;
  for (const float id : tokens.values<float>()) {
    if (id < 0 || id >= static_cast<float>(most) || id != std::floor(id))
      throw InputError("{} holds {}, and token ids run from 0 to {}", path.string(), id, most - 1);
    size = std::max(size, static_cast<int64_t>(id) + 1);
  }
  return size;
}

Corpus checked(Corpus corpus, const Reading& reading, const fs::path& path) {
  if (corpus.data->size() == 0) throw InputError("{} holds no samples", path.string());
  if (reading.needs_labels() && corpus.preparation->reading.classifies() && corpus.data->classes < 2) {
    throw InputError("{} has a single class, so there is nothing to learn. If others hold more, list data.classes",
                     path.string());
  }
  Dataset data = with_image_shape(*corpus.data, reading);
  if (reading.kind.value_or(data.modality) != data.modality) {
    throw InputError("{} holds {} data, and {} data is needed", path.string(),
                     options::kKindNames[static_cast<size_t>(data.modality)],
                     options::kKindNames[static_cast<size_t>(reading.kind.value_or(data.modality))]);
  }
  if (data.modality == Modality::kText && !corpus.preparation->raw)
    data.vocabulary = vocabulary_of(data.samples, reading, path);
  corpus.data = std::make_shared<Dataset>(std::move(data));
  return corpus;
}

}  // namespace

Corpus load_data(const fs::path& path, const Reading& reading) {
  try {
    if (!fs::exists(path)) throw InputError("{} does not exist", path.string());
    return checked(read_any(path, reading, true), reading, path);
  } catch (const fs::filesystem_error& error) {
    throw InputError("cannot read {}: {}", error.path1().string(), error.code().message());
  }
}

Corpus load_data(const Arrays& arrays, const Reading& reading) {
  refuse_keys(kInMemory, reading, Format::kArray);
  return checked(assemble(read_arrays(arrays, reading)), reading, kInMemory);
}

Corpus load_data(const fs::path& path, bool need_labels) {
  return load_data(path, Reading{.purpose = need_labels ? Purpose::kTraining : Purpose::kUnlabelled});
}

}  // namespace medley
