#include "data/benchmarks/benchmarks.h"

#include <ranges>
#include <set>

#include "core/files.h"
#include "core/text.h"
#include "data/benchmarks/cifar.h"
#include "data/benchmarks/idx.h"
#include "data/benchmarks/pfllib.h"
#include "data/reading.h"
#include "data/sources/listing.h"
#include "formats/tables/cells.h"
#include "medley/errors.h"

namespace medley {
namespace {

bool is_data_file(const std::string& name) {
  return !is_litter(name) && (IdxReader::recognises(name) || CifarReader::recognises(name));
}

struct Listing {
  std::vector<fs::path> data;
  std::vector<fs::path> containers;  // folders and archives
};

Listing list(const fs::path& folder) {
  // Sorted, a plain file comes before its compressed twin, which is then left out.
  const std::set<fs::path> entries(fs::directory_iterator(folder), fs::directory_iterator{});
  std::set<std::string> seen;
  Listing listing;
  for (const fs::path& entry : entries) {
    const std::string name = plain_name(entry);
    if (is_litter(name)) continue;
    if (fs::is_directory(entry) || is_archive(entry)) {
      listing.containers.push_back(entry);
    } else if (is_data_file(name) && seen.insert(name).second) {
      listing.data.push_back(entry);
    }
  }
  return listing;
}

// Unpacking often wraps the data in a folder or two of its own, as in FashionMNIST/raw.
fs::path unwrap(fs::path path) {
  for (int depth = 0; depth < 3 && fs::is_directory(path) && !is_pfllib_folder(path); ++depth) {
    Listing listing = list(path);
    if (listing.containers.size() > 1) std::erase_if(listing.containers, is_archive);
    if (!listing.data.empty() || listing.containers.size() != 1) break;
    path = listing.containers.front();
  }
  return path;
}

std::vector<fs::path> files_to_read(const fs::path& path) {
  if (fs::is_directory(path)) return list(path).data;
  const std::string name = plain_name(path);
  if (is_archive(path) && !name.ends_with(".npz")) return {path};
  if (!is_data_file(name)) return {};
  if (!IdxReader::recognises(name)) return {path};
  std::vector<fs::path> pair = list(fs::absolute(path).parent_path()).data;
  std::erase_if(pair,
                [&](const fs::path& file) { return IdxReader::pair_of(plain_name(file)) != IdxReader::pair_of(name); });
  return pair;
}

bool is_list_of_classes(const std::string& name) {
  return name == "batches.meta.txt" || name == "fine_label_names.txt";
}

// Fashion-MNIST's files are named exactly as MNIST's, so only the folders above them tell the two apart.
Names known_classes(const fs::path& path, bool cifar) {
  if (cifar) return {"airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"};
  const fs::path whole = fs::weakly_canonical(path);
  if (lower_case((whole.parent_path().filename() / whole.filename()).string()).find("fashion") == std::string::npos)
    return {};
  return {"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"};
}

std::optional<Corpus> read_image_files(const fs::path& path, bool need_labels) {
  Corpus corpus;
  IdxReader idx;
  CifarReader cifar;
  Names classes;
  const auto add = [&](const StoredFile& member) {
    if (is_list_of_classes(member.name)) classes = listed_names(member.read(kMaxListBytes));
    if (!is_data_file(member.name)) return;
    if (IdxReader::recognises(member.name)) {
      idx.add(member);
    } else {
      cifar.add(member);
    }
  };
  for (const fs::path& file : files_to_read(path)) {
    corpus.files.push_back(file);
    for_each_member(file, add);
  }
  if (idx.empty() && cifar.empty()) return std::nullopt;
  if (!idx.empty() && !cifar.empty()) {
    throw InputError("{} holds both IDX and CIFAR files; keep each in a folder of its own", path.string());
  }
  if (!cifar.empty() && (fs::is_directory(path) || is_archive(path))) cifar.check_complete(path, corpus.warnings);
  if (const fs::path list = path / "fine_label_names.txt"; fs::is_directory(path) && fs::exists(list))
    classes = listed_names(read_file(list, kMaxListBytes));
  if (classes.empty()) classes = known_classes(path, idx.empty());
  const bool labelled = idx.labelled();
  Dataset data = idx.empty() ? cifar.finish() : idx.finish(need_labels);
  if (std::ssize(classes) == data.classes) data.class_names = classes;
  if (!labelled) corpus.preparation = std::make_shared<Preparation>(Preparation{.truth = Rows(data.size(), -1)});
  corpus.data = std::make_shared<Dataset>(std::move(data));
  return corpus;
}

}  // namespace

Names listed_names(std::string_view bytes) {
  Names names;
  const std::string text = decode_text(bytes);
  for (const auto line : std::views::split(text, '\n')) {
    if (const std::string_view name = trimmed({line.begin(), line.end()}); !name.empty()) names.emplace_back(name);
  }
  return names;
}

std::optional<Corpus> read_benchmark(const fs::path& path, bool need_labels) {
  const fs::path found = unwrap(path);
  if (fs::is_directory(found) && is_pfllib_folder(found)) return read_pfllib(found);
  return read_image_files(found, need_labels);
}

}  // namespace medley
