#include "data/load.h"

#include <set>

#include "core/error.h"
#include "core/files.h"
#include "data/cifar.h"
#include "data/idx.h"
#include "data/pfllib.h"

namespace medley {
namespace {

// Archivers and file managers leave such entries beside the data.
bool is_litter(const std::string& name) { return name.starts_with('.') || name == "__macosx"; }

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
  if (is_archive(path)) return {path};
  const std::string name = plain_name(path);
  if (!is_data_file(name)) return {};
  if (!IdxReader::recognises(name)) return {path};
  std::vector<fs::path> pair = list(fs::absolute(path).parent_path()).data;
  std::erase_if(pair,
                [&](const fs::path& file) { return IdxReader::pair_of(plain_name(file)) != IdxReader::pair_of(name); });
  return pair;
}

Corpus read_image_files(const fs::path& path, bool need_labels) {
  Corpus corpus;
  IdxReader idx;
  CifarReader cifar;
  for (const fs::path& file : files_to_read(path)) {
    corpus.files.push_back(file);
    for_each_member(file, [&](const Member& member) {
      if (!is_data_file(member.name)) return;
      if (IdxReader::recognises(member.name)) {
        idx.add(member);
      } else {
        cifar.add(member);
      }
    });
  }
  if (idx.empty() && cifar.empty()) {
    throw InputError(
        "{} holds no data that medley reads. It reads IDX files (train-images-idx3-ubyte with its labels), the binary "
        "version of CIFAR (data_batch_1.bin or train.bin; not the Python version), and PFLlib folders (config.json, "
        "train/0.npz, test/0.npz)",
        path.string());
  }
  if (!idx.empty() && !cifar.empty()) {
    throw InputError("{} holds both IDX and CIFAR files; keep each in a folder of its own", path.string());
  }
  if (!cifar.empty() && (fs::is_directory(path) || is_archive(path))) cifar.check_complete(path, corpus.warnings);
  corpus.data = std::make_shared<Dataset>(idx.empty() ? cifar.finish() : idx.finish(need_labels));
  return corpus;
}

}  // namespace

Corpus load_data(const fs::path& path, bool need_labels) {
  try {
    if (!fs::exists(path)) throw InputError("{} does not exist", path.string());
    const fs::path found = unwrap(path);
    Corpus corpus =
        fs::is_directory(found) && is_pfllib_folder(found) ? read_pfllib(found) : read_image_files(found, need_labels);
    if (corpus.data->size() == 0) throw InputError("{} holds no samples", path.string());
    if (need_labels && corpus.data->classes < 2)
      throw InputError("{} has a single class, so there is nothing to learn", path.string());
    return corpus;
  } catch (const fs::filesystem_error& error) {
    throw InputError("cannot read {}: {}", error.path1().string(), error.code().message());
  }
}

}  // namespace medley
